import io
import tarfile

import pytest

from tests.pipeline.smoke.release import ALL_PASS, launches

APP = b'#!/bin/sh\n[ "$1" = --json ] || { echo "bad flag $1"; exit 4; }\n'


def write_tar(path, files):
    with tarfile.open(path, f"w:{path.suffix[1:]}") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    return path


def test_any_archive_is_launched_with_no_recipe(project):
    archive = write_tar(project.folder / "their app.tar.xz", {"./app-2/bin/app": APP})

    ran = project.farm("smoke", archive, "--json", "--", "bin/app", "--json")
    assert (ran.code, ran.json["verdict"]) == (0, "ready")
    assert launches(ran.jobs("smoke")[0]) == ALL_PASS
    assert list(project.folder.iterdir()) == [archive]

    ran = project.farm("smoke", archive, "--", "app-2/bin/app", "--wrong")
    assert ran.code == 1
    assert "on local: bad flag --wrong (exit code 4)" in ran.out + ran.err

    shell = project.start("shell", "2", "smoke")
    assert shell.wait() == 0


def test_a_file_that_does_not_match_the_archives_own_sums_fails(project):
    files = {"bin/app": APP, "SHA256SUMS": b"0" * 64 + b"  bin/app\n"}
    archive = write_tar(project.folder / "app.tar.gz", files)
    ran = project.farm("smoke", archive, "--json", "--", "bin/app", "--json")
    assert ran.code == 1
    assert "does not match its own SHA256SUMS" in ran.jobs("smoke")[0]["reason"]


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ("program", "did you mean bin/app?"),
        ("escape", "../outside"),
        ("cut", "app.tar.gz"),
        ("hash", "does not match app.tar.gz.sha256"),
        ("text", "not an archive"),
    ],
)
def test_bad_input_exits_2(project, trouble, said):
    files = {"top/bin/app": APP} | ({"../outside": b""} if trouble == "escape" else {})
    archive = write_tar(project.folder / "app.tar.gz", files)
    if trouble in ("cut", "text"):
        archive.write_bytes(archive.read_bytes()[:-20] if trouble == "cut" else b"text")
    if trouble == "hash":
        project.write("app.tar.gz.sha256", "0" * 64)
    program = "app" if trouble == "program" else "bin/app"
    ran = project.farm("smoke", archive, "--json", "--", program)
    assert ran.code == 2
    assert said in ran.json["error"]
