def test_a_node_with_no_toolkit_is_sent_the_wheels_with_driver_stubs(project, ssh_node):
    project.write("inventory/nodes.toml", ssh_node.inventory())
    project.write("app.cu", "#include <cuda.h>\nint main() { return cuMemcpyHtoD(0, 0, 0); }")
    project.write(
        "farm.toml",
        """
        project = { name = "app" }
        cuda = { archs = "90" }
        build = { run = 'nvcc $FARM_GENCODE --default-stream per-thread app.cu -lcuda' }
        """,
    )
    ran = project.build()
    assert ran.json["verdict"] == "ready", ran.err
    (toolchain,) = ran.json["targets"][0]["toolchains"]
    assert (toolchain["origin"], toolchain["toolkit"]) == ("wheels", "13.0.88")
