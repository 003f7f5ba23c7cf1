import pytest


def test_the_wrong_cpu_for_its_name(release):
    release.program(compiler="aarch64-linux-gnu-gcc")
    assert release.findings("app-1.2.0-linux-arm64.tar.gz") == []
    assert release.findings("app-1.2.0-linux-x86_64.tar.gz") == ["error wrong-cpu"]
    assert release.findings(cpu="x86_64") == ["error wrong-cpu"]


def test_a_folder_for_another_cpu_is_there_on_purpose(release):
    release.program()
    release.program(path="agents/aarch64/agent", compiler="aarch64-linux-gnu-gcc")
    assert release.findings("app-1.2.0-linux-x86_64.tar.gz") == []


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("cuda13", False),
        ("cu130", False),
        ("cuda-12.1.2", False),
        ("cu128", True),
        ("cuda-12.4", True),
    ],
)
def test_the_wrong_cuda_for_its_name(release, nvcc, name, wrong):
    release.add("k.fatbin", nvcc.fatbin("80;90"))
    assert release.findings(f"app-1.2.0-{name}.tar.gz") == ["error wrong-cuda"] * wrong


def test_the_wrong_version_for_its_name(release):
    (release / "VERSION").write_text("v1.2.0\n")
    assert release.findings() == []
    assert release.findings(version="1.2.0-nightly.20260101") == []
    assert release.findings(version="1.3.0") == ["error wrong-version"]
    assert release.findings("app-1.3.0.tar.gz") == ["error wrong-version"] * 2
