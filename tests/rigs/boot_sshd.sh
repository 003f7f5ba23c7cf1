# shellcheck shell=bash
# Turns a sandbox into a machine of its own. The current folder is the node's.
hostname "$NODE_NAME"
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs none /dev/shm
mkdir -m 755 /run/sshd
mkdir -m 1777 /run/lock
mount --bind tmp /tmp
mount --bind var-tmp /var/tmp
for file in passwd group hosts; do
  mount --bind "$file" "/etc/$file"
done
# What this machine happens to have must not decide a test.
for folder in /etc/profile.d /usr/local/cuda*; do
  if [ -d "$folder" ]; then mount -t tmpfs -o mode=755 none "$folder"; fi
done
/usr/sbin/sshd -f "$PWD/sshd_config" -E "$PWD/sshd.log"
