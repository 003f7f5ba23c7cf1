"""Whole builds, with their GPU tests run in the clean room."""

import subprocess

from farm.cuda.archs import parse_archs
from tests.examples.copies import MODES, launches
from tests.examples.saxpy import copy_example

SUM = """
#include <cstdio>
#include <cub/block/block_reduce.cuh>
namespace {
template <class Reduce> __global__ void sum(int* out) {
    __shared__ typename Reduce::TempStorage storage;
    int total = Reduce(storage).Sum(threadIdx.x * threadIdx.x);
    if (threadIdx.x == 0) *out = total;
}
}
int main() {
    int *out, answer = 0;
    cudaMalloc(&out, sizeof answer);
    sum<cub::BlockReduce<int, 128>><<<1, 128>>>(out);
    cudaMemcpy(&answer, out, sizeof answer, cudaMemcpyDeviceToHost);
    printf("sum %d\\n", answer);
}
"""


def gpu_test(ran):
    (job,) = [job for job in ran.jobs("smoke") if job["id"].endswith("/numbers")]
    return job


def test_the_example_is_ready(gpu, project):
    copy_example(project)
    ran = project.build("--target", "linux-x86_64", "--archs", f"80;{gpu[1]};120", "--strict")
    assert (ran.code, ran.json["verdict"]) == (0, "ready"), ran.err
    job = gpu_test(ran)
    assert job["smoke"]["gpu"]
    assert launches(job) == {mode: {"passed"} for mode in MODES}


def test_ptx_alone_is_compiled_in_the_room(gpu, project):
    copy_example(project)
    ran = project.build("--target", "linux-x86_64", "--archs", "75-virtual")
    assert ran.json["verdict"] == "ready", ran.err


def test_a_release_with_no_code_for_the_gpu_is_not_tested_on_it(gpu, project):
    copy_example(project)
    other = "120" if int(gpu[1]) < 120 else "80"
    ran = project.build("--target", "linux-x86_64", "--archs", other)
    assert (ran.json["verdict"], gpu_test(ran)["state"]) == ("partial", "not-run"), ran.err
    assert not any(job["smoke"] and job["smoke"]["gpu"] for job in ran.jobs("smoke"))


def test_shards_give_the_machine_code_and_the_answer_of_one_nvcc_call(gpu, project):
    archs = f"80;{gpu[1]};120"
    project.write("sum.cu", SUM)
    project.write(
        "farm.toml",
        f"""
        project = {{ name = "sum" }}
        cuda = {{ archs = "{archs}" }}
        kernels = {{ sources = ["sum.cu"], objects = true }}
        build = {{ run = 'nvcc $FARM_GENCODE "$FARM_FATBINS/sum.o" -o sum' }}
        package = {{ name = "sum", files = {{ "bin/sum" = "sum" }} }}
        smoke = {{ run = ["bin/sum"], gpu = true, expect = "sum 690880" }}
        """,
    )
    ran = project.build()
    assert ran.json["verdict"] == "ready", ran.err

    def output(*command):
        return subprocess.check_output(command, cwd=project.folder, text=True)

    def machine_code(file):
        return [line for line in output("cuobjdump", "-sass", file).splitlines() if "/*" in line]

    output("nvcc", *parse_archs(archs).gencode, "sum.cu", "-o", "whole")
    assert output("./whole") == "sum 690880\n"
    assert machine_code("dist/fatbins/sum.fatbin") == machine_code("whole") != []
