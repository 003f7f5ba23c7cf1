# shellcheck shell=bash
# Starts a Slurm controller and two compute nodes, after boot_sshd.sh.
mount --bind slurm /etc/slurm
mkdir -m 755 /run/munge
munged --force --key-file "$PWD/munge.key" --log-file "$PWD/munge.log" --seed-file /run/munge/seed
slurmctld
slurmd -N c1
slurmd -N c2
