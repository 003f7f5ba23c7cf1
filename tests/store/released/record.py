"""Records a store of today's format, which every later release must open.

    python -m tests.store.released.record

Run it once for each new format. Never replace a store that a release has written.
"""

import os
import shutil
import tarfile
from pathlib import Path

from farm.store.database import FORMAT_VERSION
from tests.ops import hello
from tests.project import Project

PLACE = Path("/tmp/farm-released")  # a store holds its projects' absolute paths
MORE = """
[cuda]
archs = "90"
[kernels]
sources = ["fill.cu"]
[audit]
fatbins = "none"
[publish.folder]
path = "../published"
"""


def record() -> None:
    PLACE.mkdir()
    os.environ["FARM_HOME"] = str(PLACE / "store")
    project = Project(PLACE / "hello")
    kernel = 'extern "C" __global__ void fill(int* out) { *out = 1; }'
    hello.commit(
        project, "Add it", farm_toml=hello.RECIPE + MORE, hello_c=hello.PROGRAM, fill_cu=kernel
    )
    assert project.build("--release", "v1.0.0").code == 0
    hello.commit(project, "Break it", hello_c="broken")
    assert project.farm("nightly").code == 1
    assert project.farm("nodes", "drain", "local", "--reason", "a new fan").code == 0
    shutil.rmtree(PLACE / "store/node")
    with tarfile.open(
        Path(__file__).with_name(f"format-{FORMAT_VERSION}.tar.xz"), "x:xz"
    ) as archive:
        archive.add(PLACE / "store", ".")
    shutil.rmtree(PLACE)


if __name__ == "__main__":
    record()
