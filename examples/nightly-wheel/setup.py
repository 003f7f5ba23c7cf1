"""Builds a wheel that holds one CUDA library."""

import os
import re
import subprocess
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

DEFAULT_ARCHS = "9.0a;10.0a"


def gencode():
    archs = os.environ.get("TORCH_CUDA_ARCH_LIST") or DEFAULT_ARCHS
    for arch, ptx in re.findall(r"(\d+[af]?)(\+PTX)?", archs.replace(".", "")):
        yield f"-gencode=arch=compute_{arch},code=sm_{arch}"
        if ptx:
            yield f"-gencode=arch=compute_{arch},code=compute_{arch}"


class BuildWithNvcc(build_py):
    def run(self):
        super().run()
        package = Path(self.build_lib, "scale")
        (package / "ORIGIN").write_text(os.environ.get("SCALE_ORIGIN", "a working tree"))
        library = ["--shared", "-Xcompiler=-fPIC", "-o", package / "libscale.so"]
        subprocess.run(["nvcc", *gencode(), *library, "scale.cu"], check=True)


setup(
    name="scale",
    version=os.environ.get("FARM_VERSION", "0"),
    packages=["scale"],
    cmdclass={"build_py": BuildWithNvcc},
    options={"bdist_wheel": {"plat_name": "manylinux_2_35_x86_64"}},
)
