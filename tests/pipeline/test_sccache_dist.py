"""A build's compiles spread over real nodes, and come home when those fail."""

import json

import pytest

from tests.pipeline.test_steps import HEAD, log_of
from tests.rigs.sandbox import wait_until

# The other node joins in its own time, so this build waits for it.
SPREAD = """
    [cuda]
    archs = "80"
    [build]
    secrets = ["TOKEN"]
    timeout = "8m"
    run = '''
    status() (. "$FARM_WORK/compilers/settings" && "$FARM_SCCACHE" --dist-status)
    until status | grep '"num_servers":1'; do sleep 0.5; done
    gcc -c main.c && gcc main.o -o first && ./first
    touch "$FARM_CACHE/spread"
    until [ -e "$FARM_CACHE/go-on" ]; do sleep 0.1; done
    gcc -DAGAIN -c main.c && gcc main.o -o second && ./second
    '''
    """


@pytest.fixture
def pair(project, start_node, toolkit):
    nodes = [start_node(name, toolkit=toolkit) for name in ("builder", "lender")]
    tables = (node.inventory(sccache_dist=node.address) for node in nodes)
    project.write("inventory/nodes.toml", "".join(tables))
    project.write("main.c", "int main(void) { return 0; }\n")
    return nodes


def test_compiles_spread_and_then_outlive_the_other_node(project, pair):
    builder, lender = pair
    project.write("farm.toml", HEAD + SPREAD)
    farm = project.start("build", "--json", env={"TOKEN": "hush-hush-1234"})
    (spread,) = wait_until(
        lambda: farm.poll() is not None or list(builder.workdir().glob("*/cache/spread")),
        "the first compile",
        seconds=500,
    )
    assert any("sccache-dist server" in words for words in lender.processes().values())
    lender.restart()
    spread.with_name("go-on").touch()
    out, err = farm.communicate()
    (job,) = (job for job in json.loads(out)["jobs"] if job["stage"] == "build")
    assert (job["state"], job["attempts"]) == ("passed", 1), err
    assert f"ran on {lender.address}: 1" in log_of(job)
    assert builder.processes() == lender.processes() == {}


@pytest.mark.parametrize("address", ["builder.lan", "0.0.0.0", "10.0.0.256", "10.0.0.1:80"])
def test_an_address_must_be_one(project, address):
    project.write("farm.toml", HEAD + '[build]\nrun = "true"\n')
    project.write("inventory/nodes.toml", f'[node.a]\nsccache_dist = "{address}"\n')
    ran = project.farm("plan")
    assert (ran.code, "IPv4 address" in ran.err) == (2, True)
