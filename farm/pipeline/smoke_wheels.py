"""What a room needs to install a wheel offline: pip, and the pinned requirements."""

import hashlib
import importlib.util
import io
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

from farm.errors import Fault, ProjectError
from farm.jobs.job import Context
from farm.jobs.outcome import Outcome
from farm.jobs.tree import Blobs, Tree
from farm.pipeline.smoke_trial import Trial

_OLD_TAGS = {5: "manylinux1", 12: "manylinux2010", 17: "manylinux2014"}


def packed_pip(blobs: Blobs) -> Tree:
    return Tree.of([blobs.add_bytes(_pip_zip(), "pip.zip")])


def fetch_requirements(trial: Trial, context: Context, glibc: str) -> Tree:
    """The wheels, and those that they need, for the target and not for the controller."""
    test = trial.test
    options = [
        f"--python-version={test.python}",
        *(f"--platform={tag}" for tag in _platforms(trial.target.cpu_family, glibc)),
        "--",
        *sorted(test.requirements),
    ]
    key = hashlib.sha256("\n".join(["requirements", *options]).encode()).hexdigest()
    if known := context.cache.get(key):
        return known.outputs

    context.log(f"fetching {', '.join(test.requirements)}")
    folder = context.scratch / "requirements"
    download = "download --quiet --no-input --disable-pip-version-check --only-binary=:all:"
    pip = subprocess.run(
        [sys.executable, "-m", "pip", *download.split(), f"--dest={folder}", *options],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if pip.returncode:
        said = pip.stderr.strip().splitlines() or ["pip said nothing"]
        for line in said[-20:]:
            context.log(line)
        # pip words an index that is down like a version that does not exist, after its retries.
        if "Retrying (Retry" in pip.stderr or "No space left" in pip.stderr:
            raise Fault(f"cannot fetch the test's requirements: {said[-1]}")
        raise ProjectError(
            f"cannot fetch the test's requirements: {said[-1]}",
            fix=f"pin versions that have wheels for Python {test.python} and glibc {glibc}",
        )
    wheels = context.blobs.add_folder(folder)
    context.cache.put(key, Outcome("passed", outputs=wheels))
    return wheels


def _platforms(cpu: str, glibc: str) -> list[str]:
    minors = range(int((glibc or "2.28").split(".")[1]), 4, -1)
    tags = [tag for minor in minors for tag in (f"manylinux_2_{minor}", _OLD_TAGS.get(minor))]
    return [f"{tag}_{cpu}" for tag in (*tags, "linux") if tag]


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
