from farm.cuda.drivers import driver_for_ptx, driver_for_toolkit


def test_any_driver_of_the_major_version_runs_sass():
    drivers = [driver_for_toolkit(cuda) for cuda in ("10.2", "11.8", "12", "12.9", "13.1")]
    assert drivers == ["440", "450", "525", "525", "580"]


def test_ptx_needs_the_driver_of_its_toolkit():
    assert [driver_for_ptx(isa) for isa in ("7.8", "8.4", "8.6", "9.0")] == [
        "520",
        "550",
        "570",
        "580",
    ]


def test_a_toolkit_newer_than_the_table_needs_a_newer_driver():
    assert int(driver_for_toolkit("99.0")) > int(driver_for_ptx("9.2"))
