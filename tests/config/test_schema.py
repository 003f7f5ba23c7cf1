import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from farm.config.schema import recipe_schema
from tests.config.samples import INVENTORY, RECIPE

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(("file", "text"), [("recipe", RECIPE), ("inventory", INVENTORY)])
def test_the_command_prints_a_schema_that_takes_a_good_file(project, file, text):
    schema = project.farm("schema", file).json
    Draft202012Validator.check_schema(schema)
    Draft202012Validator(schema).validate(tomllib.loads(text))


def test_every_example_fits():
    recipes = list(EXAMPLES.glob("*/farm.toml"))
    assert recipes
    for recipe in recipes:
        Draft202012Validator(recipe_schema()).validate(tomllib.loads(recipe.read_text()))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("timeout =", "timeuot ="),
        ('"zip"', '"rar"'),
        ('name = "jit"', 'name = "j t"'),
        ("target.linux-x86_64", "target.windows"),
        ("gpu = true", "gpu = []"),
    ],
)
def test_a_mistake_does_not_fit(right, wrong):
    recipe = tomllib.loads(RECIPE.replace(right, wrong))
    assert not Draft202012Validator(recipe_schema()).is_valid(recipe)
