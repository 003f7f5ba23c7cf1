"""`farm inspect` against cuobjdump and readelf, on published wheels.

Run as `python -m benchmarks.inspect_wheels [NAME...]`. It needs micromamba, for cuobjdump 12.4:
the one from PyPI stops at sm_35 images and at some libraries of CUDA 12.1.
"""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

from tests.rigs.cache import cached, pypi_file

# Requirement: platform and SHA-256.
WHEELS = {
    "bitsandbytes==0.48.1": (
        "manylinux_2_24_aarch64",
        "b7f440aee5ec8cb1d028b0d3b2d71e97c302766dc605232293f4a0f7e48b5c75",
    ),
    "cupy-cuda11x==13.3.0": (
        "manylinux2014_x86_64",
        "77a81fa48d1a392b731885555a53cf2febde39cc33db55f2d78ba64b5ef4689b",
    ),
    "jax-cuda13-plugin==0.10.2": (
        "manylinux_2_27_x86_64",
        "4dfbac70e6258c66e9f2c17df170e05cc86580d8fa25ed78d670491084581382",
    ),
    "nvidia-cuda-runtime==13.0.96": (
        "manylinux2014_aarch64",
        "ef9bcbe90493a2b9d810e43d249adb3d02e98dd30200d86607d8d02687c43f55",
    ),
    "nvidia-curand-cu12==10.3.7.77": (
        "manylinux2014_x86_64",
        "99f1a32f1ac2bd134897fc7a203f779303261268a65762a623bf30cc9fe79117",
    ),
    "nvidia-nvjpeg==13.0.4.44": (
        "manylinux2014_aarch64",
        "7bfc610d97e41ad66ed9ead4b6885fd6efffe1f1c5eafb0934d3ed6dae9aa6b0",
    ),
    "nvidia-nvjpeg-cu11==11.9.0.86": (
        "manylinux2014_x86_64",
        "124e204cb7520b9ec7456d879ef96f80a7821c3c64b0e6c89d70d84825036b3c",
    ),
    "nvidia-nvjpeg-cu12==12.4.0.76": (
        "win_amd64",
        "21923726db667bd53050d0de88320983ff423322b7f376057dd943e487c40abc",
    ),
    "torchaudio==2.5.1": (
        "manylinux1_x86_64",
        "7af3f7f92fd33bc9f036a60cdeda4cbeb6bccebd18eae89776dd1e8ed042672e",
    ),
    "torchvision==0.20.1": (
        "manylinux1_x86_64",
        "86f6523dee420000fe14c3527f6c8e0175139fda7d995b187f54a0b0ebec7eb6",
    ),
}
CUOBJDUMP = (
    "nvidia-cuda-cuobjdump==13.5.76",
    "192bc5e073d6cf5cb9d56a93802b00824bae5900cebcc43060a1416c3da7647a",
)
KINDS = {"elf": "sass", "ptx": "ptx", "nvvm": "lto"}


def cuobjdump() -> Path:
    def unpack(folder):
        with zipfile.ZipFile(pypi_file(*CUOBJDUMP)) as wheel:
            (name,) = (name for name in wheel.namelist() if name.endswith("/cuobjdump"))
            (folder / "cuobjdump").write_bytes(wheel.read(name))
        (folder / "cuobjdump").chmod(0o755)

    return cached("cuobjdump-13.5.76", unpack) / "cuobjdump"


def old_cuobjdump() -> Path:
    def install(folder):
        create = ["micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge"]
        subprocess.run([*create, "-p", folder / "env", "cuda-cuobjdump=12.4.127"], check=True)

    return cached("cuobjdump-12.4.127", install) / "env/bin/cuobjdump"


def reference_images(file: Path) -> list[tuple[str, str]]:
    """From the `arch =` lines, since `-lelf` drops the suffix f."""
    if file.suffix == ".dll":  # on Linux, cuobjdump reads its fatbins only once they are cut out
        cut = file.with_suffix(".fatbin")
        subprocess.run(["objcopy", "-O", "binary", "-j", ".nv_fatb", file, cut], check=True)
        file = cut
    for program in (cuobjdump, old_cuobjdump):
        done = subprocess.run([program(), "-all", file], capture_output=True, text=True)
        if "does not contain device code" in done.stderr:
            return []
        if done.returncode == 0:
            found = re.findall(r"^Fatbin (\w+) code:\n=+\narch = [a-z]+_(\w+)", done.stdout, re.M)
            return [(KINDS.get(kind, "other"), arch) for kind, arch in found]
    raise SystemExit(f"no cuobjdump reads {file.name}: {done.stderr}")


def is_confirmed(finding: dict, wheel: Path, folder: Path) -> bool:
    """An error of any other rule has not been looked into, and so counts as false."""
    readelf = ["readelf", "--wide", "--dynamic", "--version-info", folder / finding["path"]]
    facts = subprocess.run(readelf, capture_output=True, text=True).stdout
    if finding["rule"] == "runpath-unsafe":
        paths = re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", facts)
        return any(not entry.startswith("$ORIGIN") for path in paths for entry in path.split(":"))
    if finding["rule"] == "wheel-tag" and "manylinux1_" in wheel.name:
        # PEP 513: GLIBC_2.5 and GLIBCXX_3.4.9 at most.
        glibc = [int(minor) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", facts)]
        glibcxx = [int(minor) for minor in re.findall(r"Name: GLIBCXX_3\.4\.(\d+)", facts)]
        return max(glibc, default=0) > 5 or max(glibcxx, default=0) > 9
    return False


def compare(wheel: Path) -> bool:
    command = [sys.executable, "-m", "farm", "inspect", "--json", wheel]
    inspection = json.loads(subprocess.run(command, capture_output=True).stdout)
    ours = {
        file["path"]: [(i["kind"], i["arch"]) for f in file["fatbins"] for i in f["images"]]
        for file in inspection["files"]
    }
    problems = []
    with tempfile.TemporaryDirectory() as temporary, zipfile.ZipFile(wheel) as archive:
        folder = Path(temporary)
        archive.extractall(folder)
        binaries = {name for name in archive.namelist() if re.search(r"\.(so[.\d]*|a|dll)$", name)}
        for path in sorted(binaries | set(ours)):
            mine, theirs = Counter(ours.get(path, [])), Counter(reference_images(folder / path))
            if mine != theirs:
                problems.append(f"{path}: extra {mine - theirs}, lacking {theirs - mine}")
        errors = [finding for finding in inspection["findings"] if finding["severity"] == "error"]
        problems += [f"unconfirmed: {e}" for e in errors if not is_confirmed(e, wheel, folder)]
    rules = dict(Counter(finding["rule"] for finding in errors))
    images, cuda = sum(map(len, ours.values())), inspection["runs_on"]["cuda"]
    verdict = "DIFFERS" if problems else "agrees "
    print(f"{verdict} {wheel.name}: CUDA {cuda}, {images} images, errors {rules}", flush=True)
    for problem in problems:
        print(f"    {problem}")
    return not problems


def main(names: list[str]) -> int:
    agreed = [
        compare(pypi_file(requirement, sha256, platform=platform, python="3.11"))
        for requirement, (platform, sha256) in WHEELS.items()
        if not names or requirement.partition("==")[0] in names
    ]
    print(f"{sum(agreed)} of {len(agreed)} wheels agree")
    return 0 if agreed and all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
