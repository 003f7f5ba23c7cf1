import pytest

from farm.config.recipe import Project, Recipe, Source
from farm.runs.forks import is_fork


@pytest.mark.parametrize(
    ("repo", "ref", "fork"),
    [
        ("", "main", False),
        ("git@example.com:Team/app", "", False),
        ("https://token@example.com/team/app/", "", False),
        ("https://example.com/mirror/app", "", False),
        ("https://example.com/stranger/app.git", "main", True),
        ("https://example.org/https://example.com/team/app", "", True),
        ("/somewhere/else", "", True),
        ("", "refs/pull/7/head", True),
        ("", "merge-requests/7/head", True),
    ],
)
def test_which_code_is_a_strangers(tmp_path, repo, ref, fork):
    source = Source(repo="https://example.com/team/app.git", trusted=("example.com:mirror/app",))
    recipe = Recipe(folder=str(tmp_path), project=Project(name="app"), source=source, targets=())
    assert is_fork(recipe, repo, ref) is fork
