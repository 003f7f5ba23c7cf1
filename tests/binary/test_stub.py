import subprocess

import pytest

from farm.binary.stub import stub_library


@pytest.mark.parametrize("cpu", ["x86_64", "aarch64"])
def test_a_program_links_against_a_stub_and_needs_the_real_library(tmp_path, cpu):
    (tmp_path / "libcuda.so").write_bytes(stub_library("libcuda.so.1", ["cuInit", "cuOther"], cpu))

    def link(function):
        (tmp_path / "app.c").write_text(f"int {function}(); int main() {{ return {function}(); }}")
        command = [f"{cpu}-linux-gnu-gcc", "app.c", "-L.", "-lcuda", "-Wl,--fatal-warnings"]
        return subprocess.run(command, cwd=tmp_path, check=False).returncode

    assert link("cuMissing") != 0
    assert link("cuInit") == 0
    assert b"[libcuda.so.1]" in subprocess.check_output(["readelf", "-d", tmp_path / "a.out"])
