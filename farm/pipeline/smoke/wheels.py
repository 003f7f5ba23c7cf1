"""What a room needs to install a wheel offline: pip, and the pinned requirements."""

import importlib.util
import io
import zipfile
from functools import cache
from pathlib import Path

from farm.errors import Fault
from farm.jobs.job import Context
from farm.jobs.outcome import Outcome
from farm.jobs.tree import Blobs, Tree
from farm.pipeline.keys import digest
from farm.pipeline.pypi import download_wheels
from farm.pipeline.smoke.trial import Trial


def packed_pip(blobs: Blobs) -> Tree:
    return Tree.of([blobs.add_bytes(_pip_zip(), "pip.zip")])


def fetch_requirements(trial: Trial, context: Context, glibc: str) -> Tree:
    """The wheels, and those that they need, for the target and not for the controller."""
    test = trial.test
    requirements, cpu, glibc = sorted(test.requirements), trial.target.cpu_family, glibc or "2.28"
    key = f"requirements/{digest(requirements, cpu, glibc, test.python)}"
    if known := context.cache.get(key):
        return known.outputs

    context.log(f"fetching {', '.join(requirements)}")
    folder = context.scratch / "requirements"
    download_wheels(requirements, cpu, folder, glibc=glibc, python=test.python or "")
    wheels = context.blobs.add_folder(folder)
    context.cache.put(key, Outcome("passed", outputs=wheels))
    return wheels


@cache
def _pip_zip() -> bytes:
    """The controller's own pip, which is pure Python and runs from a zip."""
    spec = importlib.util.find_spec("pip")
    if spec is None or spec.origin is None:
        raise Fault("pip is not installed beside farm", fix="install farm again")
    package = Path(spec.origin).parent
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for file in sorted(package.rglob("*")):
            if file.is_file() and file.suffix not in (".pyc", ".exe"):
                member = zipfile.ZipInfo(file.relative_to(package.parent).as_posix())
                archive.writestr(member, file.read_bytes())
    return packed.getvalue()
