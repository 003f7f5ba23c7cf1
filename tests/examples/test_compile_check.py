import shutil

import pytest

from tests.examples.copies import copy, edit, unproven
from tests.ops.hello import commit, git
from tests.project import Project, log_of

KERNEL = "crates/ops-cuda/kernels/leaky_relu.cu"
SUBMODULE = "third_party/cuda-on-cpu"


@pytest.fixture
def workspace(project, stand_in_base, tmp_path):
    """The example in git, where its third-party folder is a real submodule."""
    copy("compile-check", project)
    stand_in_base("Dockerfile")
    library = Project(shutil.move(project.folder / SUBMODULE, tmp_path / "library"))
    commit(library, "Start")
    commit(project, "Start")
    add = ["submodule", "add", "--quiet", library.folder, SUBMODULE]
    git(project, "-c", "protocol.file.allow=always", *add)
    commit(project, "Add the submodule")
    return project


def checks(ran, state=None):
    return {job["id"].rpartition("/")[2]: job for job in ran.jobs("check", state)}


def failed(ran):
    assert ran.code == 1, ran.err
    return checks(ran, "failed")


def test_it_passes_with_no_gpu_and_no_package(workspace):
    ran = workspace.build()
    assert (unproven(ran), ran.json["verdict"], ran.json["artifacts"]) == (set(), "ready", [])
    assert "Executable unittests" in log_of(checks(ran)["links"])
    assert "4 results agree" in log_of(checks(ran)["parity"])


def test_a_kernel_that_cargo_cannot_see_is_broken_and_a_missing_submodule(workspace):
    edit(workspace, KERNEL, "value / 8", "value / slope")
    git(workspace, "submodule", "deinit", "--quiet", SUBMODULE)
    jobs = failed(workspace.build("--archs", "80"))
    assert set(jobs) == {"kernels", "parity"}
    assert 'identifier "slope" is undefined' in log_of(jobs["kernels"])
    assert f"lacks the submodule {SUBMODULE}" in jobs["parity"]["cause"]


def test_a_link_error_behind_tail_and_a_kernel_with_other_results(workspace):
    library = workspace.folder / "crates/ops-cuda/src/lib.rs"
    library.write_text(library.read_text().replace("nvrtcDestroyProgram", "nvrtcFreeProgram"))
    edit(workspace, KERNEL, "value / 8", "value / 4")
    jobs = failed(workspace.build("--archs", "80"))
    assert set(jobs) == {"links", "parity"}
    assert jobs["links"]["reason"].startswith("`cargo test")
    assert "command 1 of the pipe" in jobs["links"]["reason"]
    assert "the kernel differs" in log_of(jobs["parity"])
