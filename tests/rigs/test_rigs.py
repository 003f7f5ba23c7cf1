"""Other tests lean on these faults being real."""

import socket
from contextlib import closing

import pytest

from tests.rigs.images import BANNER, CLEAN, DEVEL
from tests.rigs.nvidia_smi import NvidiaSmiStandIn
from tests.rigs.sandbox import wait_until


def test_a_killed_node_loses_its_processes_and_keeps_its_files(ssh_node):
    ssh_node.ssh("echo kept > /tmp/file; setsid -f sleep 600 >/dev/null 2>&1")
    ssh_node.cut_connections()
    wait_until(lambda: "sleep 600" in ssh_node.processes().values(), "the detached process")
    ssh_node.restart()
    assert ssh_node.processes() == {}
    assert ssh_node.ssh("whoami; cat /tmp/file") == "ci\nkept\n"


def test_a_silent_node_neither_answers_nor_refuses(ssh_node):
    ssh_node.drop_packets()
    with pytest.raises(TimeoutError):
        socket.create_connection((ssh_node.address, 22), timeout=0.3)
    ssh_node.pass_packets()
    with closing(socket.create_connection((ssh_node.address, 22))) as connection:
        assert connection.recv(4) == b"SSH-"


def test_nodes_reach_each_other_and_share_no_tmp(start_node):
    one, two = start_node("one"), start_node("two")
    assert one.ssh(f"touch /tmp/mine; head -c 4 </dev/tcp/{two.address}/22") == "SSH-"
    assert two.ssh("ls /tmp") == ""


def test_a_small_disk_fills(start_node):
    node = start_node(disk="1M")
    write = f"echo text > {node.disk}/ci/file"
    node.fill_disk()
    with pytest.raises(RuntimeError, match="No space left"):
        node.ssh(write)
    node.free_disk()
    node.ssh(write)


def test_a_node_runs_containers_on_a_restarted_engine(start_node, own_docker_engine):
    own_docker_engine.restart()
    node = start_node(docker=own_docker_engine)
    run = f"docker --host {own_docker_engine.url} run --rm"
    banner, version = node.ssh(f"{run} {DEVEL} nvcc --version").split("\n", 1)
    assert (banner, "release 13.0" in version) == (BANNER, True)
    assert node.ssh(f"{run} {CLEAN} sh -c 'command -v g++ || echo none'") == "none\n"


def test_the_cluster_hands_out_its_gpu(slurm_cluster):
    job = "srun --gpus=1 printenv SLURMD_NODENAME CUDA_VISIBLE_DEVICES"
    assert slurm_cluster.ssh(job).split() == ["c2", "0"]


def test_the_nvidia_smi_stand_in_prints_what_the_real_one_does(ssh_node):
    (gpu,) = NvidiaSmiStandIn(ssh_node.bin).uuids
    query = "nvidia-smi --query-gpu=index,uuid,compute_cap,memory.used --format=csv,noheader"
    assert ssh_node.ssh(query) == f"0, {gpu}, 9.0, 0 MiB\n"
