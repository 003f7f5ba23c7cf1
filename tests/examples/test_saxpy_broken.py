"""The example, broken in the ways that real releases have been."""

import pytest

from tests.examples.copies import MODES, drop, edit, errors, launches
from tests.examples.saxpy import copy_example

HEADER_FOLDER = 'static std::string header_folder() { return install_folder() + "/include/cccl"; }'
THROUGH_DLADDR = """
#include <dlfcn.h>
static std::string header_folder() {
  Dl_info info;
  dladdr((void*)header_folder, &info);
  std::string program = info.dli_fname;
  return program.substr(0, program.rfind("/bin/")) + "/include/cccl";
}
"""
# Half the time of CMake, which first compiles programs of its own.
ONE_CALL = """
[build]
run = '''
mkdir build
nvcc $FARM_GENCODE -DSAXPY_VERSION='"1.4.0"' src/*.cpp src/*.cu -o build/saxpy -lnvrtc \\
  -Xcompiler @link-options
'''
"""


@pytest.fixture
def saxpy(project, cuda):
    copy_example(project)
    project.write("link-options", "-Wl,-s,--disable-new-dtags,-rpath,$ORIGIN/../lib")
    drop(project, "[build]", 'name = "version"', "gpu = true")
    edit(project, "farm.toml", "[[package]]", f"{ONE_CALL}\n[[package]]")
    return project


def build_fails(project, archs="90a"):
    ran = project.build("--target", "linux-x86_64", "--archs", archs)
    assert (ran.code, ran.json["verdict"]) == (1, "failed"), ran.err
    assert not list(project.folder.glob("dist/*.tar.gz"))
    return ran


def report(project):
    return (project.folder / "dist/report.md").read_text().replace("\\", "")


def test_headers_found_by_a_compiled_in_path(saxpy, cuda):
    builders = f'static std::string header_folder() {{ return "{cuda.home}/include/cccl"; }}'
    edit(saxpy, "src/jit.cpp", HEADER_FOLDER, builders)
    drop(saxpy, "[[check]]")
    (smoke,) = build_fails(saxpy).jobs("smoke")
    assert launches(smoke) == {mode: {"failed"} for mode in MODES}
    assert 'cannot open source file "cuda/std/limits"' in report(saxpy)


def test_headers_found_through_dladdr(saxpy):
    edit(saxpy, "src/jit.cpp", HEADER_FOLDER, THROUGH_DLADDR)
    drop(saxpy, "[[check]]")
    (smoke,) = build_fails(saxpy).jobs("smoke")
    assert (launches(smoke)["absolute"], launches(smoke)["relative"]) == ({"passed"}, {"failed"})
    assert "dladdr" in report(saxpy)


def test_a_library_that_only_the_builder_has(saxpy):
    make = "echo 'int tuned;' | $CC -shared -xc - -o build/libtuning.so"
    edit(saxpy, "farm.toml", "mkdir build", f"mkdir build; {make}")
    edit(saxpy, "farm.toml", "-lnvrtc", "-lnvrtc -Xlinker --no-as-needed,-Lbuild,-ltuning")
    drop(saxpy, "[[check]]", "[[smoke]]")
    ((path, message),) = errors(build_fails(saxpy))
    assert path.endswith("bin/saxpy")
    assert "libtuning.so" in message


def test_one_fatbin_without_one_arch(saxpy):
    make = "nvcc -fatbin -gencode arch=compute_90a,code=sm_90a kernels/sum.cu -o build/sum.fatbin"
    edit(saxpy, "farm.toml", "mkdir build", f"mkdir build; {make}")
    edit(saxpy, "farm.toml", "$FARM_FATBINS/sum.fatbin", "build/sum.fatbin")
    drop(saxpy, "[[check]]", "[[smoke]]")
    ((path, message),) = errors(build_fails(saxpy, "80;90a"))
    assert path.endswith("share/saxpy/sum.fatbin")
    assert "80" in message


def test_90_built_where_90a_was_asked(saxpy):
    edit(saxpy, "farm.toml", "$FARM_GENCODE", "${FARM_GENCODE//90a/90}")
    drop(saxpy, "[[check]]", "[[smoke]]")
    ((path, message),) = errors(build_fails(saxpy))
    assert path.endswith("bin/saxpy")
    assert "90a" in message


def keep_only_checks(project):
    drop(project, "[kernels]", "[build]", "[[package]]", "[package.files]", "[[smoke]]")


def test_a_broken_nvrtc_kernel(saxpy):
    edit(saxpy, "jit/saturate.cu", "values[i] = most", "values[i] = utmost")
    keep_only_checks(saxpy)
    assert len(build_fails(saxpy).jobs("check", "failed")) == 1
    assert 'saturate.cu(7): error: identifier "utmost" is undefined' in report(saxpy)


def test_a_failure_hidden_by_tail(saxpy):
    edit(saxpy, "src/install.cpp", "#include <climits>", "#include <lapacke_absent.h>")
    check = 'run = "$CXX -fsyntax-only src/install.cpp 2>&1 | tail"'
    edit(saxpy, "farm.toml", 'nvrtc = ["jit/*.cu"]', check)
    keep_only_checks(saxpy)
    assert len(build_fails(saxpy).jobs("check", "failed")) == 1
    assert "lapacke_absent.h" in report(saxpy)
