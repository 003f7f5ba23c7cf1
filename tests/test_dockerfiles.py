"""On the stand-in base images. They hold every package already, so apt is never called."""

from pathlib import Path

import pytest

from tests.rigs.images import CLEAN, DEVEL

DOCKERFILES = Path(__file__).parents[1] / "dockerfiles"
PROGRAM = "echo '__global__ void kernel() {} int main() {}' > a.cu"


def build(engine, name, base):
    dockerfile = (DOCKERFILES / f"{name}.Dockerfile").read_text()
    options = ["--quiet", "--force-rm", f"--build-arg=BASE={base}"]
    return engine.docker("build", *options, "-", input=dockerfile).strip()


def run_in(engine, image, script):
    return engine.docker("run", "--rm", image, "sh", "-ec", script)


def test_devel_compiles_for_the_other_cpu_with_no_banner(docker_engine):
    image = build(docker_engine, "devel", DEVEL)
    cross = "nvcc -c -ccbin aarch64-linux-gnu-g++ --target-directory . a.cu"
    printed = run_in(docker_engine, image, f"{PROGRAM}; {cross}; readelf -h a.o | grep Machine")
    assert printed.split() == ["Machine:", "AArch64"]


def test_compile_check_asks_for_no_gpu(docker_engine):
    image = build(docker_engine, "compile-check", DEVEL)
    assert run_in(docker_engine, image, "echo $NVIDIA_VISIBLE_DEVICES") == "void\n"


def test_smoke_is_not_root(docker_engine):
    assert run_in(docker_engine, build(docker_engine, "smoke", CLEAN), "id -u") == "65534\n"


def test_smoke_refuses_a_base_with_a_toolkit(docker_engine):
    with pytest.raises(RuntimeError, match="\nthis base is not clean: it has nvcc"):
        build(docker_engine, "smoke", DEVEL)
