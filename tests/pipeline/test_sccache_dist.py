"""A build's compiles spread over real nodes, and come home when those fail."""

import json
import re

import pytest

from tests.pipeline.test_steps import HEAD
from tests.project import log_of
from tests.rigs.sandbox import wait_until

SECRET = {"TOKEN": "hush-hush-1234"}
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


def reached_spread(farm, builder):
    def marks():
        assert farm.poll() is None, farm.communicate()
        return list(builder.workdir().glob("*/cache/spread"))

    return wait_until(marks, "the other node to join", seconds=500)[0]


def test_compiles_spread_and_then_outlive_the_other_node(project, pair):
    builder, lender = pair
    project.write("farm.toml", HEAD + SPREAD)
    farm = project.start("build", "--json", env=SECRET)
    spread = reached_spread(farm, builder)
    assert any("sccache-dist server" in words for words in lender.processes().values())
    lender.restart()
    spread.with_name("go-on").touch()
    out, err = farm.communicate()
    (job,) = (job for job in json.loads(out)["jobs"] if job["stage"] == "build")
    assert (job["state"], job["attempts"]) == ("passed", 1), err
    assert f"ran on {lender.address}: 1" in log_of(job)
    assert builder.processes() == lender.processes() == {}


def test_a_kernel_compiled_on_another_node_has_the_same_code(project, pair):
    project.write("fill.cu", "__global__ void fill(int *out) { *out = 1; }\n")
    compare = """
    for nvcc in nvcc "$CUDA_HOME/bin/nvcc"; do
        "$nvcc" $FARM_GENCODE -MD -MF fill.d -c "$PWD/fill.cu" -o fill.o
        objcopy -O binary -j .nv_fatbin fill.o "code.${#nvcc}"
    done
    cmp code.*
    '''
    """
    project.write("farm.toml", HEAD + SPREAD[: SPREAD.index("gcc -c")] + compare)
    (job,) = project.build(env=SECRET).jobs("build")
    assert job["state"] == "passed", log_of(job)
    assert f"ran on {pair[1].address}: 4" in log_of(job)


@pytest.mark.parametrize("address", ["builder.lan", "0.0.0.0", "10.0.0.256", "10.0.0.1:80"])
def test_an_address_must_be_one(project, address):
    project.write("farm.toml", HEAD + '[build]\nrun = "true"\n')
    project.write("inventory/nodes.toml", f'[node.a]\nsccache_dist = "{address}"\n')
    ran = project.farm("plan")
    assert (ran.code, "IPv4 address" in ran.err) == (2, True)


def test_it_all_stops_after_the_build_even_with_no_controller(project, pair):
    builder, lender = pair
    project.write("farm.toml", HEAD + re.sub(r" *gcc .*\n", "", SPREAD))
    farm = project.start("build", env=SECRET)
    spread = reached_spread(farm, builder)
    farm.kill()
    farm.communicate()
    spread.with_name("go-on").touch()
    wait_until(lambda: builder.processes() == lender.processes() == {}, "the servers to stop")
    assert project.farm("resume", env=SECRET).code == 0
