from msgspec.structs import replace

from farm.ops.nightly.fingerprint import fingerprint
from farm.runs.inputs import load_inputs
from farm.runs.options import BuildOptions
from farm.runs.resolve import resolve
from farm.store.home import Store
from tests.ops.hello import PROGRAM, RECIPE, commit
from tests.rigs.images import CLEAN


def test_a_node_counts_by_what_it_has_and_not_by_its_free_disk(built):
    store = Store()
    inputs = load_inputs(store, 2)
    (node,) = inputs.snapshot.nodes

    def with_machine(**changes):
        nodes = (replace(node, machine=replace(node.machine, **changes)),)
        return fingerprint(store, replace(inputs, snapshot=replace(inputs.snapshot, nodes=nodes)))

    assert with_machine(disk_free_mib=1) == with_machine()
    assert with_machine(driver="590.1") != with_machine()


def test_a_tag_that_names_another_image_changes_it(project, docker_engine):
    tag = "farm-test/moving:nightly"
    commit(project, "Say hello", hello_c=PROGRAM, farm_toml=f'{RECIPE}[hosts]\nimages = ["{tag}"]')
    project.write("inventory/here.toml", f'[node.here]\ndocker = "{docker_engine.url}"')
    docker_engine.docker("tag", CLEAN, tag)
    store = Store()
    inputs = resolve(store, BuildOptions(folder=str(project.folder)))
    before = fingerprint(store, inputs)
    assert before
    assert fingerprint(store, inputs) == before
    container = docker_engine.docker("create", CLEAN, "true").strip()
    docker_engine.docker("commit", container, tag)
    docker_engine.docker("rm", container)
    assert fingerprint(store, inputs) not in (before, "")
