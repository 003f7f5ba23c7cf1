"""examples/saxpy, which several kinds of test build."""

from tests.examples.copies import MODES, copy, launches, unproven

NATIVE = ("--target", "linux-x86_64", "--archs", "90a")  # one arch, to save time


def copy_example(project):
    copy("saxpy", project)


def assert_all_but_the_gpu_test_passed(ran, targets=1):
    assert [id.rpartition("/")[2] for id in unproven(ran)] == ["numbers"] * targets
    assert ran.json["verdict"] == "partial"
    launched = [launches(job) for job in ran.jobs("smoke", "passed")]
    assert launched == [{mode: {"passed"} for mode in MODES}] * 2 * targets
