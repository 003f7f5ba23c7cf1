import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.pipeline.pipes import forgive_sigpipe
from farm.pipeline.scripts import script


def run(folder, commands):
    (folder / "out").mkdir(exist_ok=True)
    for name in ("strict", "pipes"):
        (folder / f"{name}.sh").write_text(script(name))
    (folder / "commands.sh").write_text(forgive_sigpipe(commands))
    return subprocess.run(
        ["bash", "strict.sh", folder / "commands.sh"],
        cwd=folder,
        env={"FARM_WORK": str(folder), "PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    "commands",
    [
        "false | tail",
        "false | yes | head -1",
        "yes | false",
        "false 2>&1 | tail",
        "x=$(false | tail)",
        "f() { false; echo on; }; f | tail",
        "{ false; echo on; } | tail",
        "for i in 1; do false; echo on; done | tail",
        "true && false | tail",
        "yes | head -1 | (cat; exit 3)",
        "sh -c 'kill -PIPE $$'",
        "false <<END | cat\ntext\nEND",
    ],
)
def test_a_failure_anywhere_ends_the_script(tmp_path, commands):
    done = run(tmp_path, f"{commands}\necho went on")
    assert done.returncode != 0
    assert "went on" not in done.stdout


@pytest.mark.parametrize(
    ("commands", "printed"),
    [
        ("yes | head -1", "y"),
        ("yes | awk '{print}' | head -1", "y"),
        ("yes | head -1 && echo next", "y\nnext"),
        ("yes 2>&1 | head -1", "y"),
        ("true && yes 2>/dev/null | head -1", "y"),
        ("yes |& head -1", "y"),
        ("if yes | grep -q y; then echo found; fi", "found"),
        ('x=$(yes | head -1); echo "$x"', "y"),
        ("A=1 sh -c 'yes $A' | head -1", "1"),
        ("while :; do echo é; done | head -1", "é"),
        ("(yes) | head -1", "y"),
        ("f() { yes | head -1; }; f", "y"),
        ("time yes | head -1", "y"),
        ("! false | cat", ""),
        ("false | tail || echo fallback", "fallback"),
        ("set +e; false | tail; echo $?; set -e", "1"),
        ("sed 's/^/x/' <<END | head -1\na | b\nEND", "xa | b"),
        ("echo 'a | b' | cat # c | d", "a | b"),
        ("case b in a | b) echo match ;; esac", "match"),
        ("yes \\\n | head -1 |\n cat", "y"),
    ],
)
def test_a_reader_that_has_had_enough_is_no_failure(tmp_path, commands, printed):
    done = run(tmp_path, f"{commands}\necho went on")
    assert (done.returncode, done.stdout.split()) == (0, f"{printed} went on".split()), done.stderr


@given(st.text(alphabet="ab |&;(){}$\"'<>\n#!\\é", max_size=40))
def test_any_text_keeps_its_lines(text):
    assert forgive_sigpipe(text).count("\n") == text.count("\n")
