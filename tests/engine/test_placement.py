import pytest

from farm.engine.placement import candidates
from farm.jobs.environment import Container, Image
from farm.jobs.request import GpuNeed, Needs
from tests.engine.machines import H100, node

EITHER = Needs(cpus=("aarch64", "x86_64"))


def chosen(needs, *nodes, faulted=()):
    return [node.name for node in candidates(needs, nodes, faulted).nodes]


@pytest.mark.parametrize(
    ("needs", "why"),
    [
        (Needs(role="smoke"), "does not have the role smoke"),
        (Needs(os="macos"), "runs linux, not macos"),
        (Needs(cpus=("aarch64",)), "is x86_64, not aarch64"),
        (Needs(labels=("CUDA",)), "lacks the label CUDA"),
        (Needs(programs=("zig",)), "lacks zig"),
        (Needs(gpu=GpuNeed(archs=("120",))), "has H100 (sm_90), not a GPU that"),
        (Needs(gpu=GpuNeed(name="L4")), "has H100 (sm_90), not L4"),
        (Needs(node="b"), "is not b"),
        (Needs(memory_mib=32000), "has 16000 MiB of memory, not 32000"),
        (Needs(environment=Container(Image(reference="debian"))), "lacks docker"),
        (Needs(refusal=lambda node: "is too old"), "is too old"),
    ],
)
def test_a_refusal_explains_itself(needs, why):
    only = node("a", roles=("build",), gpus=(H100,))

    outcome = candidates(needs, [only]).outcome()

    assert outcome.state == "not-run"
    assert f"a: {why}" in outcome.reason
    assert chosen(Needs(gpu=GpuNeed(archs=("90",), name="H100"), programs=("bash",)), only) == ["a"]


def test_the_best_cpu_serves_unless_it_is_down():
    assert chosen(EITHER, node("x"), node("arm", cpu="aarch64")) == ["arm"]
    assert chosen(EITHER, node("x"), node("arm", cpu="aarch64", trouble="down: off")) == ["x"]


def test_avoided_and_faulty_nodes_serve_only_when_no_other_can():
    assert chosen(Needs(avoid=("a",)), node("a"), node("b")) == ["b"]
    assert chosen(Needs(avoid=("a",)), node("a"), node("b", os="macos")) == ["a"]
    assert chosen(Needs(avoid=("a",)), node("a"), node("b"), faulted=["b"]) == ["a"]


def test_a_node_that_is_down_is_an_error_only_if_it_might_have_served():
    gpu = Needs(gpu=GpuNeed())
    down = {"trouble": "down: no route"}

    assert candidates(gpu, [node("a", **down)]).outcome().state == "not-run"
    assert candidates(gpu, [node("a", gpus=(H100,), **down)]).outcome().state == "error"
    never_probed = candidates(gpu, [node("a", machine=None, **down), node("b")]).outcome()
    assert never_probed.state == "error"
    assert "a: down: no route" in never_probed.reason


def test_a_large_fleets_reasons_stay_short():
    reason = candidates(Needs(gpu=GpuNeed()), [node(f"n{i}") for i in range(50)]).reason

    assert reason == "no node can do it (n0, n1, n2, n3 and 46 more: has no GPU)"
