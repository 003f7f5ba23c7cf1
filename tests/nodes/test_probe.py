import os

import pytest

from farm.jobs.machine import Gpu
from farm.nodes.probe import read_probe


@pytest.mark.parametrize("way", ["CUDA_HOME", "folder", "link", "wrapper", "computing wrapper"])
def test_the_toolkit_is_found(drive, toolkit, tmp_path, monkeypatch, way):
    nvcc = tmp_path / "bin/nvcc"
    nvcc.parent.mkdir()
    monkeypatch.delenv("CUDA_HOME", raising=False)
    monkeypatch.delenv("CUDA_PATH", raising=False)
    monkeypatch.setenv("PATH", str(toolkit.nvcc.parent if way == "folder" else nvcc.parent), ":")
    if way == "CUDA_HOME":
        monkeypatch.setenv("CUDA_HOME", str(toolkit.home))
    elif way == "link":
        nvcc.symlink_to(toolkit.nvcc)
    else:
        home = toolkit.home if way == "wrapper" else "$home"
        nvcc.write_text(f'#!/bin/sh\nhome={toolkit.home}\nexec "{home}/bin/nvcc" "$@"\n')
        nvcc.chmod(0o755)
    found = drive().host.probe().machine.toolkit
    assert os.path.samefile(found.home, toolkit.home)
    assert found.version.startswith("13.0.")
    assert {"cudart", "nvrtc"} <= set(found.libraries)


def test_a_toolkit_serves_the_cpus_that_it_has_a_runtime_for(drive, toolkit, tmp_path, monkeypatch):
    for folder in ("bin", "targets/sbsa-linux/lib", "targets/x86_64-linux/lib"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "bin/nvcc").symlink_to(toolkit.nvcc)
    (tmp_path / "bin/nvcc.profile").touch()
    (tmp_path / "targets/sbsa-linux/lib/libcudart_static.a").touch()
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert drive().host.probe().machine.toolkit.cpus == ("aarch64",)


def test_gpus_and_a_sick_driver(drive, nvidia_smi_stand_in, monkeypatch):
    driver = drive()
    health = driver.host.probe()
    assert health.machine.gpus == (Gpu(nvidia_smi_stand_in.uuids[0], "NVIDIA H200", "90", 143771),)
    assert (health.machine.driver, health.trouble) == ("580.178.04", "")
    nvidia_smi_stand_in.mismatch()
    assert "disagrees with its driver" in driver.host.probe().trouble
    nvidia_smi_stand_in.hang()
    monkeypatch.setenv("FARM_GPU_PATIENCE", "1")
    driver.reconnect()
    assert "nvidia-smi hangs" in driver.host.probe().trouble


def test_a_node_that_denies_user_namespaces_says_how_to_allow_them(drive, ssh_node):
    driver = drive(ssh_node.entry())
    (ssh_node.bin / "bwrap").write_text("#!/bin/sh\necho 'bwrap: Permission denied' >&2; exit 1\n")
    (ssh_node.bin / "bwrap").chmod(0o755)
    lacks = driver.host.probe().machine.lacks["bubblewrap"]
    assert "Permission denied" in lacks
    assert "sysctl" in lacks


def facts(**given):
    lines = {"system": "Linux aarch64"} | given
    return read_probe("".join(f"farm\t{k.replace('_', '-')}\t{v}\n" for k, v in lines.items()))


def test_machines_that_cannot_be_had_here():
    mac = facts(system="Darwin arm64", disk="/dev/disk3s5 971350180 6 524288000 45% /").machine
    assert (mac.os, mac.cpu, mac.disk_free_mib) == ("macos", "aarch64", 512000)
    spark = facts(gpu="GPU-1a, NVIDIA GB10, 12.1, 580.95.05, [N/A]").machine
    assert spark.gpus == (Gpu("GPU-1a", "NVIDIA GB10", "121", 0),)
    ubuntu = facts(bubblewrap_fails="denied", apparmor=1, logout_kills="ci").machine
    assert "apparmor_restrict_unprivileged_userns=0" in ubuntu.lacks["bubblewrap"]
    assert "loginctl enable-linger ci" in ubuntu.lacks["linger"]


def test_a_failing_nvidia_smi_matters_only_where_there_is_a_gpu():
    assert facts(gpu_fails="no driver").trouble == ""
    assert "no driver" in facts(gpu_fails="no driver", gpu_device="yes").trouble
