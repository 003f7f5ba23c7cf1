def points(ran):
    return {point["topic"]: point for point in ran.json["nodes"][0]["points"]}


def test_a_machine_with_what_it_needs_passes(project, cuda):
    ran = project.farm("doctor", "--json")
    assert ran.code == 0
    assert points(ran)["toolkit"]["detail"] == f"CUDA 13.0.88 in {cuda.home}"
    assert points(ran)["clean room"]["ok"]


def test_a_node_that_cannot_make_a_room_is_told_what_to_do(project, ssh_node):
    denied = ssh_node.bin / "bwrap"
    denied.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1")
    denied.chmod(0o755)
    project.write("inventory/nodes.toml", ssh_node.inventory())
    ran = project.farm("doctor")
    assert ran.code == 3
    assert "NEEDS  clean room" in ran.out
    assert "sysctl" in ran.out


def test_a_node_that_is_down_is_named(project, ssh_node):
    project.write("inventory/nodes.toml", ssh_node.inventory())
    ssh_node.kill()
    ran = project.farm("doctor", "--json")
    assert ran.code == 3
    assert points(ran)["state"]["detail"].startswith("down")
