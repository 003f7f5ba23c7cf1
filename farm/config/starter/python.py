"""Python projects, which are released as wheels."""

import re

from farm.config.starter.guess import Guess, Sources, text_of


def guess(sources: Sources) -> Guess | None:
    project = sources.toml("pyproject.toml")
    setup = sources.text("setup.py")
    backend = text_of(project, "build-system", "build-backend")
    # Many C++ and Rust projects keep a pyproject.toml only for their scripts.
    is_native = any(map(sources.has, ("CMakeLists.txt", "Cargo.toml"))) and not re.search(
        "scikit|maturin|meson|cmake", backend
    )
    if not sources.has("setup.py") and (is_native or not (backend or "project" in project)):
        return None
    name = text_of(project, "project", "name") or _argument("name", setup)
    uses_torch = bool(re.search(r"\b(import|from) torch\b", setup))
    wheel = "python3 -m pip wheel . --no-deps --wheel-dir wheelhouse"
    if uses_torch:
        archs = 'export TORCH_CUDA_ARCH_LIST="$FARM_TORCH_ARCHS" MAX_JOBS="$FARM_JOBS"'
        wheel += " --no-build-isolation  # with the torch that is installed"
    elif sources.has("CMakeLists.txt"):
        archs = 'export CUDAARCHS="$FARM_CMAKE_ARCHS" CMAKE_BUILD_PARALLEL_LEVEL="$FARM_JOBS"'
    else:
        archs = 'export NVCC_APPEND_FLAGS="$FARM_GENCODE"'
    return Guess(
        tool="Python",
        name=name,
        version=text_of(project, "project", "version") or _argument("version", setup),
        commands=(archs, wheel) if sources.has_kernels else (wheel,),
        wheel="wheelhouse/*.whl",
        module=_module(sources, name),
        links=setup + sources.text("CMakeLists.txt"),
    )


def _argument(name: str, setup: str) -> str:
    """Of the call to setup(), where an Extension has a `name` too."""
    call = setup[setup.rfind("setup(") :]
    found = re.search(rf"""\b{name}\s*=\s*["']([\w.+-]+)["']""", call)
    return found[1] if found else ""


def _module(sources: Sources, name: str) -> str:
    own = re.sub(r"\W", "_", name)
    packages = [
        found[1]
        for path in sources.paths
        if (found := re.fullmatch(r"(?:src/|python/)?(\w+)/__init__\.py", path))
        and not found[1].startswith(("test", "doc", "example", "benchmark"))
    ]
    return own if own in packages or not packages else packages[0]
