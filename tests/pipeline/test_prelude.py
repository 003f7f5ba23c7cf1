"""The tools' caches and cargo's linker, as a step finds them."""

import subprocess

import pytest

from farm.pipeline.scripts import script
from tests.project import log_of

LINKER = "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER"


@pytest.fixture
def variables(tmp_path):
    """With no PATH, so that the prelude fails if it starts any program."""

    def after_prelude(recipe="", **given):
        (tmp_path / "fatbins").mkdir(exist_ok=True)
        (tmp_path / "env.sh").write_text(recipe)
        env = {"FARM_WORK": tmp_path, "HOME": tmp_path, "FARM_CACHE": "/cache", "PATH": "/none"}
        command = ["/bin/bash", "-c", script("prelude") + "/usr/bin/env"]
        printed = subprocess.check_output(command, env=env | given, text=True)
        return dict(line.split("=", 1) for line in printed.splitlines())

    return after_prelude


def test_what_a_step_caches_is_there_for_the_next_run(project, tmp_path):
    project.write(
        "farm.toml",
        """
        [project]
        name = "app"
        [build]
        run = '''
        for folder in "$PIP_CACHE_DIR" "$npm_config_cache" "$ZIG_GLOBAL_CACHE_DIR" "$CARGO_HOME"; do
          [[ $folder == "$FARM_CACHE"/* ]]
          if [ -d "$folder" ]; then echo kept; else mkdir "$folder"; fi
        done
        '''
        """,
    )
    for kept in (0, 4):
        ran = project.build(env={"CARGO_HOME": str(tmp_path / "empty")})
        assert ran.code == 0, ran.err
        assert log_of(*ran.jobs("build")).splitlines().count("kept") == kept


@pytest.mark.parametrize(
    "name", ["PIP_CACHE_DIR", "npm_config_cache", "ZIG_GLOBAL_CACHE_DIR", "CARGO_HOME", LINKER]
)
def test_the_recipe_wins(variables, name):
    crossing = {"FARM_CPU": "aarch64", "FARM_PREFIX": "aarch64-linux-gnu-"}
    assert variables(f"export {name}=mine", **crossing)[name] == "mine"


def test_npm_is_not_told_twice(variables):
    assert "npm_config_cache" not in variables("export NPM_CONFIG_CACHE=mine")


@pytest.mark.parametrize("own", ["config.toml", "credentials.toml", "registry"])
def test_a_nodes_own_cargo_set_up_is_not_hidden(variables, tmp_path, own):
    home = tmp_path / ".cargo"
    (home / "bin").mkdir(parents=True)
    found = variables()
    assert (found["CARGO_HOME"], found["CARGO_INSTALL_ROOT"]) == ("/cache/cargo", str(home))
    (home / own).touch()
    assert "CARGO_HOME" not in variables()
    assert variables(CARGO_HOME=home, HOME="/elsewhere")["CARGO_HOME"] == str(home)


def test_cargo_is_given_a_linker_only_to_cross_compile(variables):
    assert LINKER not in variables(FARM_CPU="aarch64")
    crossing = variables(FARM_CPU="aarch64", FARM_PREFIX="aarch64-linux-gnu-")
    assert (crossing[LINKER], crossing["HOST_CC"]) == ("aarch64-linux-gnu-gcc", "gcc")
