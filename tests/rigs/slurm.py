"""A real Slurm cluster with no accounting database, behind an SSH login node."""

import os
import stat
import subprocess

from tests.rigs.sandbox import kill_processes, processes_in, wait_until
from tests.rigs.ssh import SshNode

CONFIGURATION = """
ClusterName=test
SlurmctldHost={name}(127.0.0.1)
SlurmUser=root
StateSaveLocation={folder}/slurm-state
SlurmdSpoolDir={folder}/slurm-spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
KillWait=2
GresTypes=gpu
NodeName=c1 NodeAddr=127.0.0.1 NodeHostname={name} Port=7001 CPUs=4 RealMemory=8000 Features=big
NodeName=c2 NodeAddr=127.0.0.1 NodeHostname={name} Port=7002 CPUs=2 RealMemory=4000 Gres=gpu:1
PartitionName=main Nodes=c1,c2 Default=YES MaxTime=1-00:00:00 PriorityTier=1
PartitionName=urgent Nodes=c1,c2 PriorityTier=2
"""


class SlurmCluster(SshNode):
    """Partition "main" has c1 (4 CPUs, feature "big") and c2 (2 CPUs and a STAND-IN for a GPU).

    A job in partition "urgent" preempts those in "main".
    """

    boot_scripts = ("boot_sshd.sh", "boot_slurm.sh")

    def __init__(self, name="cluster", **options):
        super().__init__(name, **options)

    def _install(self, *options):
        super()._install(*options)
        (self.folder / "slurm").mkdir()
        self._write("slurm/slurm.conf", CONFIGURATION.format(name=self.name, folder=self.folder))
        gpu = self.folder / "stand-in-gpu0"  # Slurm wants a device; this one is /dev/null's twin
        os.mknod(gpu, stat.S_IFCHR | 0o666, os.stat("/dev/null").st_rdev)
        self._write("slurm/gres.conf", f"NodeName=c2 Name=gpu File={gpu}\n")
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))

    def start(self):
        super().start()
        states = ("sinfo", "--noheader", "--Node", "--partition=main", "--format=%t")
        wait_until(
            lambda: set(self.as_root(*states).split()) <= {"idle", "mix", "alloc"},
            "the compute nodes to register",
        )

    def entry(self, user="ci", **keys):
        return super().entry(user, **{"slurm": {"partition": "main"}} | keys)

    def queue(self, fields="%i", *options):
        """A line for each job that has not ended, in `squeue`'s format."""
        return self.as_root("squeue", "--noheader", f"--format={fields}", *options).splitlines()

    def occupy(self, partition="main"):
        """Someone else takes both compute nodes, until `cancel_all`."""
        job = f"--partition={partition} --nodes=2 --exclusive --output=/dev/null --wrap='sleep 600'"
        self.ssh(f"sbatch {job}", user="other")
        wait_until(lambda: self.queue("%i", "--user=other", "--states=RUNNING"), "it to start")

    def cancel_all(self, user="other"):
        self.as_root("scancel", f"--user={user}")
        wait_until(lambda: not self.queue("%i", f"--user={user}"), f"the jobs of {user} to end")

    def fail_node(self, name):
        self.as_root("scontrol", "update", f"NodeName={name}", "State=DOWN", "Reason=test")

    def crash_node(self, name):
        """Its daemon and every running job die unannounced, and Slurm finds out."""
        daemon = self.as_root("cat", f"/run/slurmd-{name}.pid").strip()
        self.as_root("kill", "-KILL", daemon)
        running = processes_in("net", self.network.pid).items()
        steps = [pid for pid, words in running if words.startswith("slurmstepd")]
        victims = [pid for step in steps for pid in _family(step)]
        kill_processes(victims)
        self.fail_node(name)


def _family(pid):
    children = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True).stdout.split()
    return [pid, *(member for child in children for member in _family(int(child)))]
