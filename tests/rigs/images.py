"""Stand-ins for public base images, made from Debian's packages so that no registry is needed."""

import hashlib
import tempfile
from contextlib import closing
from pathlib import Path

from tests.rigs.cache import cached
from tests.rigs.docker import DockerEngine
from tests.rigs.sandbox import SYSTEM_PATH, run
from tests.rigs.toolkit import wheel_toolkit

CLEAN = "farm-test/clean:1"  # for debian:stable-slim
CLEAN_ARM = "farm-test/clean-arm64:1"
DEVEL = "farm-test/cuda-devel:1"  # for nvidia/cuda:*-devel-*, with build tools added
BANNER = "== CUDA stand-in =="

CLEAN_PACKAGES = "libc6,libc-bin,libstdc++6,busybox,dash,bash,coreutils,findutils,grep,sed,tar,gzip"
DEVEL_PACKAGES = (
    "g++,g++-aarch64-linux-gnu,make,cmake,ninja-build,git,ca-certificates,"
    "cargo,libstd-rust-dev:arm64,python3-pip,python3-setuptools,python3-wheel"
)
ENTRYPOINT = f"#!/bin/sh\necho '{BANNER}'\nexec \"$@\"\n"
DEVEL_SETTINGS = (
    f"ENV PATH=/usr/local/cuda/bin:{SYSTEM_PATH}",
    "ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/cuda/lib64",
    "ENV NVIDIA_VISIBLE_DEVICES=all",
    'ENTRYPOINT ["/opt/nvidia/nvidia_entrypoint.sh"]',
)


def base_images() -> Path:
    """All three, for `DockerEngine`. They take minutes to build, once for each set of contents."""
    contents = repr((CLEAN, CLEAN_ARM, DEVEL, CLEAN_PACKAGES, DEVEL_PACKAGES, DEVEL_SETTINGS))
    return cached(f"images-{hashlib.sha256(contents.encode()).hexdigest()[:12]}", _build)


def _build(folder):
    with closing(DockerEngine()) as engine:
        clean = ["--variant=extract", f"--include={CLEAN_PACKAGES}"]
        settings = [f"ENV PATH={SYSTEM_PATH}", 'CMD ["bash"]']
        _import(engine, CLEAN, "amd64", clean, settings)
        _import(engine, CLEAN_ARM, "arm64", clean, settings)
        entrypoint = engine.folder / "nvidia_entrypoint.sh"
        entrypoint.write_text(ENTRYPOINT)
        hooks = [
            f'cp -a {wheel_toolkit().home} "$1/usr/local/cuda-13.0"',
            'ln -s cuda-13.0 "$1/usr/local/cuda"',
            f'install -D -t "$1/opt/nvidia" {entrypoint}',
        ]
        # The second architecture is for the standard library that Rust cross-compiles with.
        devel = ["--variant=apt", "--arch=arm64", f"--include={DEVEL_PACKAGES}"]
        devel += [f"--customize-hook={hook}" for hook in hooks]
        _import(engine, DEVEL, "amd64", devel, DEVEL_SETTINGS)
        engine.save_images(folder)


def _import(engine, name, architecture, options, settings):
    with tempfile.TemporaryDirectory() as scratch:
        root = f"{scratch}/root.tar"
        run("mmdebstrap", f"--arch={architecture}", *options, "bookworm", root)
        changes = [f"--change={setting}" for setting in settings]
        engine.docker("import", f"--platform=linux/{architecture}", *changes, root, name)
