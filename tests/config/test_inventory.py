from pathlib import Path

import pytest

from farm.config.inventory import NodeEntry
from farm.config.load import load_inventory
from farm.errors import ConfigError
from tests.config.samples import INVENTORY


def test_with_no_inventory_the_one_node_is_this_machine(project):
    assert load_inventory(project.folder, None) == {"local": NodeEntry()}
    project.write("inventory/example.toml", "# [node.a]")
    assert load_inventory(project.folder, None) == {"local": NodeEntry()}


def test_the_files_of_a_folder_add_up_and_paths_start_at_their_file(project):
    file = project.write("inventory/a.toml", INVENTORY)
    project.write("inventory/B.TOML", "\ufeff[Node.here]\r\nRoles = 'Smoke'\r\nslots = '3'")
    project.write("inventory/README.md", "not TOML")

    nodes = load_inventory(project.folder, None)
    assert set(nodes) == {"gb10", "cluster", "here"}
    assert nodes["here"] == NodeEntry(roles=("smoke",), slots=3)
    assert nodes["gb10"].identity == str(file.parent / "keys/farm")
    assert nodes["gb10"].known_hosts == str(Path.home() / "hosts")
    assert nodes["cluster"].slurm.partition == "gpu"
    assert set(load_inventory(project.folder, file)) == {"gb10", "cluster"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[node.GB10]", r"b\.toml:1: the node 'GB10' is also declared at .*a\.toml:1"),
        ("[nodes.x]", r"b\.toml:1: .*did you mean 'node'"),
        ("[node.x]\nroles = ['biuld']", r"b\.toml:2: .*did you mean 'build'"),
        ("[node.x]\nslots = 0", r"b\.toml:2: slots must be at least 1"),
        ("[node.x]\nslots = 1.5", r"b\.toml:2: slots must be a whole number"),
        ("[node.gpu1.example.com]", r'b\.toml:1: (?s:.*)\[node."gpu1.example.com"\]'),
    ],
)
def test_a_mistake_is_named_at_its_line(project, text, complaint):
    project.write("inventory/a.toml", INVENTORY)
    project.write("inventory/b.toml", text)
    with pytest.raises(ConfigError, match=complaint):
        load_inventory(project.folder, None)


def test_an_inventory_that_was_asked_for_never_falls_back_to_this_machine(project):
    with pytest.raises(ConfigError, match="no such inventory"):
        load_inventory(project.folder, project.folder / "gone")
    with pytest.raises(ConfigError, match="declares no node"):
        load_inventory(project.folder, project.write("empty.toml", ""))
