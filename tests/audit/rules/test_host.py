import pytest

from tests.binary.compiled import MAIN

ARM = {"compiler": "aarch64-linux-gnu-gcc"}
LOOP = "void scale(float *x, int n) { for (int i = 0; i < n; i++) x[i] *= 3; }\n"
NATIVE = ("-O3", "-march=skylake-avx512", "-mprefer-vector-width=512")
NEEDS_2_25 = "int getentropy(void *, long); int f(char *x) { return getentropy(x, 1); }"


def test_glibc_above_the_promise(release):
    release.library("lib/libf.so", NEEDS_2_25)
    assert release.findings(glibc="2.28") == []
    assert release.findings(glibc="2.17") == ["error glibc-too-new"]
    assert "needs GLIBC_2.25, but glibc 2.17 is promised" in release.message
    runs_on = release.inspect().runs_on
    assert (runs_on.glibc, runs_on.distributions[0]) == ("2.25", "Amazon Linux 2")


def test_libstdcxx_above_the_promised_distribution(release):
    source = "namespace std { void __throw_bad_array_new_length(); }\n"
    source += "void f() { std::__throw_bad_array_new_length(); }"
    release.library("lib/libf.so", source, compiler="g++", language="c++")
    assert release.findings(glibc="2.34") == []
    assert release.findings(glibc="2.28") == ["error libstdcxx-too-new"]
    assert "GLIBCXX_3.4.29, which RHEL 8 lacks" in release.message


@pytest.mark.parametrize(
    ("tag", "findings"),
    [
        ("manylinux_2_28_x86_64", []),
        ("manylinux_2_28_x86_64.manylinux2014_x86_64", ["error wheel-tag"]),
        ("any", ["error wheel-tag"]),
        ("linux_x86_64", ["warning wheel-tag"]),
    ],
)
def test_the_tag_of_a_wheel(release, tag, findings):
    release.library("ext/_C.so", NEEDS_2_25)
    assert release.findings(f"ext-1.2.0-py3-none-{tag}.whl") == findings


def test_march_native(release):
    release.program(LOOP + MAIN, "-O3", "-march=x86-64-v3")
    assert release.findings(cpu_level="x86-64-v3") == []
    assert release.findings(cpu_level="x86-64-v2") == ["error cpu-level"]
    release.program(LOOP + MAIN, *NATIVE, "-s")
    assert release.findings(cpu_level="x86-64-v3") == ["error cpu-level"]
    assert "AVX512F" in release.message


def test_code_that_picks_avx512_at_run_time_does_not_fail(release):
    picks = 'int main() { float x[64]; if (__builtin_cpu_supports("avx512f")) scale(x, 64); }'
    release.program(f'__attribute__((target("avx512f"))) {LOOP} {picks}', "-O3")
    assert release.findings(cpu_level="x86-64-v3") == ["warning cpu-level"]
    assert release.findings(cpu_level="x86-64-v3", target="linux-x86_64") == ["note cpu-level"]


def test_asking_the_cpu_does_not_excuse_main(release):
    source = """float x[640];
    int main(int n) { while (n < 640) x[n++] *= 3; return __builtin_cpu_supports("avx2"); }"""
    release.program(source, *NATIVE)
    assert release.findings(cpu_level="x86-64-v3") == ["error cpu-level"]
    assert "in main()" in release.message


def test_a_binary_that_is_marked_with_its_level(release):
    release.program(MAIN, "-Wl,-z,x86-64-v4")
    assert release.findings(cpu_level="x86-64-v4") == []
    assert release.findings(cpu_level="x86-64-v3") == ["error cpu-level"]


def test_arm_segments_for_64k_pages(release):
    release.program(**ARM)
    assert release.findings() == []
    release.program(MAIN, "-Wl,-z,max-page-size=4096", **ARM)
    assert release.findings() == ["error page-alignment"]


def test_executable_stack(release):
    release.library("lib/libf.so")
    assert release.findings() == []
    release.library("lib/libf.so", "int f;", "-Wl,-z,execstack")
    assert release.findings() == ["error executable-stack"]
