"""What only a cluster does. test_contract.py runs on Slurm too."""

import shutil
from contextlib import closing

import pytest

from farm.nodes.host import Claim
from tests.rigs.fixtures import SLURM_PROGRAMS, require
from tests.rigs.nvidia_smi import NvidiaSmiStandIn
from tests.rigs.sandbox import wait_until
from tests.rigs.slurm import SlurmCluster


@pytest.fixture
def cluster():
    require(*SLURM_PROGRAMS, root=True)
    with closing(SlurmCluster()) as cluster:
        yield cluster


def count_calls(cluster, program):
    """Gives a function that tells how often the real program has been called."""
    calls = cluster.home() / f"{program}.calls"
    wrapper = cluster.bin / program
    wrapper.write_text(f'#!/bin/sh\necho >> {calls}\nexec {shutil.which(program)} "$@"\n')
    wrapper.chmod(0o755)
    return lambda: len(calls.read_text())


def start_running(node):
    attempt = node.start("trap 'exit 0' TERM; echo up; sleep 600 & wait")
    node.wait_for(attempt, "up")
    return attempt


def test_the_hardware_is_slurms_and_not_the_login_nodes(cluster, drive):
    def probe(**slurm):
        return drive(cluster.entry(slurm=slurm)).host.probe()

    NvidiaSmiStandIn(cluster.bin).mismatch()
    health = probe(gpu_arch="9.0")
    assert (health.trouble, health.machine.cores, health.machine.memory_mib) == ("", 2, 4000)
    assert [gpu.arch for gpu in health.machine.gpus] == ["90"]
    big = probe(constraint="big", gpu_arch="9.0").machine
    assert (big.cores, big.memory_mib, big.gpus) == (4, 8000, ())
    assert "no node for its partition" in probe(partition="typo").trouble
    cluster.fail_node("c1,c2")
    assert "down or drained" in probe().trouble


def test_a_job_asks_for_cpus_memory_time_constraint_and_a_gpu(cluster, drive):
    show = 'squeue -h -t running -o "%N %C %m %l %f %b %y"; echo "[$FARM_GPU]"'
    node = drive(cluster.entry(slurm={"constraint": "big", "options": ["--nice=7"]}))
    printed = node.output(show, claim=Claim(cores=3), memory_mib=1000, timeout=3000)
    assert printed == "c1 3 1100M 1:00:00 big N/A 7\n[]\n"

    (uuid,) = NvidiaSmiStandIn(cluster.bin).uuids
    node = drive(cluster.entry(slurm={"gpu_arch": "90", "time": "30m"}))
    gpus = tuple(gpu.uuid for gpu in node.host.probe().machine.gpus)
    printed = node.output(show, claim=Claim(gpus=gpus), timeout=3000)
    assert "c2 1 2000M 30:00 (null) gres:gpu:1 0\n" in printed.replace("gres/", "gres:")
    assert printed.endswith(f"[{uuid}]\n")


def test_many_small_jobs_share_few_submissions_and_allocations(cluster, drive):
    submissions = count_calls(cluster, "sbatch")
    node = drive(cluster.entry())
    cluster.occupy()
    attempts = [node.start(f"echo {number}") for number in range(24)]
    wait_until(
        lambda: node.poll(attempts[0]) and len(cluster.queue("%i", "--array", "--user=ci")) == 24,
        "all to be queued",
    )
    assert submissions() == 2
    cluster.cancel_all()
    assert [node.finish(attempt).text for attempt in attempts] == [f"{n}\n" for n in range(24)]
    workers = {ticket.suffix for ticket in cluster.workdir().glob("*/jobs/*/taken.*")}
    assert 2 <= len(workers) <= 12
    node.host.sweep(keep=())
    assert cluster.queue("%i", "--states=PENDING") == []


def test_a_queued_job_says_why_and_a_new_controller_can_cancel_or_follow_it(cluster, drive):
    node = drive(cluster.entry())
    cluster.occupy()
    dropped, kept = node.start("echo no", timeout=60), node.start("echo yes")
    wait_until(lambda: "(Resources)" in node.poll(dropped).reason, "Slurm's reason")
    assert node.poll(dropped).state == "queued"
    node.reconnect()
    node.host.stop(dropped)
    assert "11:00" not in cluster.queue("%l", "--user=ci")
    cluster.cancel_all()
    assert node.finish(kept).text == "yes\n"
    assert (node.poll(dropped).state, node.poll(dropped).log) == ("lost", b"")


def test_stopping_one_job_of_an_array_spares_the_others(cluster, drive):
    node = drive(cluster.entry())
    attempts = [node.start("echo up; sleep 600") for _ in range(4)]
    for attempt in attempts:
        node.wait_for(attempt, "up")
    by_id = sorted(cluster.workdir().glob("*/jobs/*/taken.*"), key=lambda ticket: ticket.suffix)
    for ticket, left in zip(by_id, (3, 2, 1, 0), strict=True):
        node.host.stop(ticket.parent.stem)
        assert len(cluster.queue("%i", "--states=RUNNING")) == left


def test_preemption_is_the_farms_fault_even_if_the_command_exits_0(cluster, drive):
    node = drive(cluster.entry())
    attempt = start_running(node)
    cluster.occupy("urgent")
    assert node.finish(attempt).progress.fault


def test_a_job_on_a_failed_node_is_lost_and_the_next_goes_elsewhere(cluster, drive):
    node = drive(cluster.entry())
    attempt = start_running(node)
    (victim,) = cluster.queue("%N")
    cluster.crash_node(victim)
    progress = node.finish(attempt).progress
    assert (progress.state, progress.reason) == ("lost", "Slurm job 1 is gone: its node failed")
    assert node.output("squeue -h -t running -o %N").strip() != victim


def test_a_refusal_by_sbatch_is_passed_on(cluster, drive):
    progress = drive(cluster.entry(slurm={"constraint": "[big*9]&odd"})).run("true").progress
    assert progress.state == "lost"
    assert "Invalid feature specification" in progress.reason


def test_workers_that_never_start_the_job_are_not_submitted_for_ever(cluster, drive):
    wrapper = cluster.bin / "sbatch"
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("sbatch")} "$@" --output=/not/shared\n')
    wrapper.chmod(0o755)
    progress = drive(cluster.entry()).run("true").progress
    assert progress.state == "lost"
    assert "do compute nodes see" in progress.reason


def test_a_build_outlives_its_controller_and_is_retried_after_preemption(cluster, project):
    tries = cluster.home() / "tries"
    project.write("inventory/nodes.toml", cluster.inventory())
    project.write(
        "farm.toml",
        f"""
        [project]
        name = "app"
        version = "1"
        [[check]]
        name = "long"
        run = 'echo >> {tries}; [ "$(wc -l < {tries})" = 2 ] || sleep 600'
        [target.linux-x86_64]
        """,
    )
    controller = project.start("build")
    wait_until(lambda: tries.exists() or controller.poll() is not None, "the first try")
    controller.kill()
    said = controller.communicate()
    assert tries.exists(), said
    cluster.occupy("urgent")
    cluster.cancel_all()
    ran = project.farm("resume", "--json")
    assert (ran.code, [job["state"] for job in ran.jobs("check")]) == (0, ["passed"]), ran.err
    assert tries.read_text() == "\n\n"
