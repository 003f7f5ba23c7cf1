"""What `farm inspect` says of this machine's GPU, against what its driver does."""

import os
import subprocess

import pytest

from farm.cuda.archs import parse_archs

SOURCE = """
#include <cstdio>
__global__ void NAME_kernel(int *x) { *x = 42; }
void NAME() {
    int *x, answer = 0;
    cudaError_t error = cudaMalloc(&x, sizeof answer);
    if (!error) { NAME_kernel<<<1, 1>>>(x); error = cudaGetLastError(); }
    if (!error) error = cudaMemcpy(&answer, x, sizeof answer, cudaMemcpyDeviceToHost);
    printf("%s\\n", answer == 42 ? "ran" : cudaGetErrorName(error));
}
"""

# Relocatable code with no image for the GPU gives the second.
NO_CODE = ("cudaErrorNoKernelImageForDevice", "cudaErrorSymbolNotFound")

# Each part of a mix is the arch list of one object file.
MIXES = [
    "90",
    "90a",
    "80",
    "89",
    "100",
    "120",
    "80;86;120f",
    "75-virtual",
    "80+PTX",
    "90-virtual",
    "90a-virtual",
    "100-virtual",
    "100f+PTX",
    "80;90a;100a",
    "89;120+PTX",
    "90 | 80",
    "90a | 80+PTX",
    "rdc 80+PTX",
    "rdc 80",
    "rdc 90",
]


def build(mix, folder):
    rdc = ["-rdc=true"] * mix.startswith("rdc")
    parts = mix.removeprefix("rdc").split("|")
    names = [f"part{number}" for number in range(len(parts))]
    for name, archs in zip(names, parts, strict=True):
        (folder / f"{name}.cu").write_text(SOURCE.replace("NAME", name))
        flags = [*rdc, *parse_archs(archs).gencode]
        subprocess.run(["nvcc", "-c", f"{name}.cu", *flags], cwd=folder, check=True)
    calls = "".join(f"void {name}(); {name}();" for name in names)
    (folder / "main.cpp").write_text(f"int main() {{ {calls} }}")
    # With no arch, as people link, nvcc adds a fatbin for its default arch that must not count.
    link = ["nvcc", "main.cpp", *(f"{name}.o" for name in names), *(flags if rdc else [])]
    subprocess.run([*link, "-o", "app"], cwd=folder, check=True)
    return folder / "app"


def kernels_that_run(program, uuid, *, jit):
    env = {"CUDA_VISIBLE_DEVICES": uuid, "CUDA_CACHE_DISABLE": "1"}
    env |= {} if jit else {"CUDA_DISABLE_PTX_JIT": "1"}
    answers = subprocess.check_output([program], env=os.environ | env, text=True).split()
    assert answers
    assert not jit or set(answers) <= {"ran", *NO_CODE}, answers
    return {answer == "ran" for answer in answers}


@pytest.mark.parametrize("mix", MIXES)
def test_runs_on_agrees_with_the_driver(gpu, project, mix):
    uuid, arch = gpu
    program = build(mix, project.folder)
    ran = kernels_that_run(program, uuid, jit=True)
    if ran == {True}:
        truth = "native" if kernels_that_run(program, uuid, jit=False) == {True} else "jit"
    else:
        truth = "some" if True in ran else "none"
    gpus = project.farm("inspect", program, "--json").json["runs_on"]["gpus"]
    print(f"{mix}: {truth} on {arch}")
    assert {each["arch"]: each["support"] for each in gpus}[arch] == truth
