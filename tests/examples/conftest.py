import re

import pytest

from tests.rigs.images import DEVEL


@pytest.fixture
def stand_in_base(project, docker_engine):
    """Gives the stand-in image the name that a Dockerfile starts from, and this machine Docker."""
    tags = []

    def use(dockerfile):
        text = (project.folder / dockerfile).read_text()
        tags.extend(re.findall(r"^FROM (\S+)", text, re.MULTILINE))
        docker_engine.docker("tag", DEVEL, tags[-1])
        inventory = project.folder / "inventory/nodes.toml"
        node = inventory.read_text() if inventory.exists() else "[node.local]\n"
        project.write("inventory/nodes.toml", f'{node}docker = "{docker_engine.url}"\n')

    yield use
    for tag in tags:
        docker_engine.docker("rmi", tag)
