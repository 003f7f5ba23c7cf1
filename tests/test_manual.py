"""The manual's commands run, its recipes load, and its links lead somewhere."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from farm.cli.main import COMMANDS, farm
from farm.config.load import load_inventory, load_recipe

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def whole_recipe(part):
    """Adds what a page leaves out when it shows one table."""
    tables = tomllib.loads(part)
    rest = {"project": 'name = "app"', "package": 'name = "app"\nfiles = { "bin/app" = "app" }'}
    return part + "".join(
        f"\n[{name}]\n{keys}" for name, keys in rest.items() if name not in tables
    )


@pytest.mark.parametrize(
    "text", [block for page in PAGES for block in blocks(page, "toml")], ids=lambda text: text[:20]
)
def test_a_recipe_or_inventory_loads(project, text):
    if "node" in tomllib.loads(text):
        assert load_inventory(project.folder, project.write("nodes.toml", text))
    else:
        project.write("farm.toml", whole_recipe(text))
        assert load_recipe(project.folder).targets


@each_page
def test_commands_and_flags_exist(page):
    named = re.findall(
        r"(?:`|^)farm ([a-z]+)([^`#|\n]*)",
        "\n".join([*blocks(page, "sh"), *re.findall(r"`farm [^`]*`", page.read_text())]),
        re.MULTILINE,
    )
    for name, rest in named:
        assert name in COMMANDS
        command = farm.get_command(click.Context(farm), name)
        command = getattr(command, "commands", {}).get(next(iter(rest.split()), ""), command)
        flags = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert set(re.findall(r"--[a-z][\w-]*", rest.split(" -- ")[0])) <= flags, name + rest


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_a_first_release_goes_as_the_page_says(project, cuda):
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.22)
        project(app VERSION 1.0 LANGUAGES CUDA)
        set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "")
        add_executable(app app.cu)
        """,
    )
    project.write("app.cu", "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }")
    _install, *steps = blocks(ROOT / "docs/first-release.md", "sh")
    (program,) = blocks(ROOT / "docs/commands.md", "python")
    completion = blocks(ROOT / "docs/commands.md", "sh")[0].splitlines()[0]
    script = [*steps, completion, "complete -p farm", f"python - <<'END'\n{program}END"]
    done = subprocess.run(
        ["bash", "-e", "-c", "\n".join(script)],
        cwd=project.folder,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^partial app-1.0-linux-x86_64.tar.gz 2\.\d+$", done.stdout, re.MULTILINE)
