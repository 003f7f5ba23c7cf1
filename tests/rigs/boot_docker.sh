# shellcheck shell=bash
# Starts a Docker engine that keeps everything in the current folder.
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs -o mode=755 none /etc/docker
ip link set lo up
echo '{}' > daemon.json
dockerd --config-file "$PWD/daemon.json" --data-root "$PWD/data" --pidfile /run/docker.pid \
  --host "unix://$PWD/docker.sock" --group "$SOCKET_GROUP" \
  --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/$CGROUP" \
  --bridge=none --iptables=false --ip-forward=false &
