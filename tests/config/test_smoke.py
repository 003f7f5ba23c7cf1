import pytest

from farm.config.load import load_recipe
from farm.errors import ConfigError

RECIPE = """\
[project]
name = "app"
version = "1.0"
[target.linux-x86_64]
[[package]]
name = "app"
files = { "bin/app" = "app" }
[[smoke]]
"""


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("run = []", "names no program"),
        ('run = ["/bin/sh"]', "not a path inside the archive"),
        ('pattern = "("', "not a regular expression"),
        ("exit_code = 1", "needs `expect` or `pattern`"),
        ("timeout = 0", "cannot be 0"),
        ('requirements = ["torch>=2"]', "not pinned"),
        ('requirements = ["torch==2.9.0"]', "one version of Python"),
        ('server = { http = "/" }', "`ready` or `port`"),
        ("server = { port = 8080 }", "either `http` or `ask`"),
        ('together = ["other"]', "other"),
    ],
)
def test_a_mistake_is_reported_with_its_line(project, keys, said):
    project.write("farm.toml", RECIPE + keys + ("" if "run" in keys else '\nrun = ["bin/app"]'))
    with pytest.raises(ConfigError, match=r"farm\.toml:9") as caught:
        load_recipe(project.folder)
    assert said in str(caught.value)
