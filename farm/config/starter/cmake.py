"""CMake projects."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from farm.config.starter.guess import Guess, Sources, is_plain, main_program

_MOST_LISTS = 300

Call = tuple[str, list[str]]


def guess(sources: Sources) -> Guess | None:
    if not sources.has("CMakeLists.txt"):
        return None
    calls = list(_calls(sources, ".", {}, set()))
    project = next((words for command, words in calls if command == "project"), [""])
    name = project[0] if is_plain(project[0]) else ""
    programs = [
        words[0]
        for command, words in calls
        if command in ("add_executable", "cuda_add_executable")
        and is_plain(words[0])
        and not {"IMPORTED", "ALIAS", "EXCLUDE_FROM_ALL"} & set(words)
    ]
    installs = [words for command, words in calls if command == "install" and words[0] == "TARGETS"]
    installed = [program for program in programs if any(program in words for words in installs)]
    configure = [
        "cmake -B build -DCMAKE_BUILD_TYPE=Release",
        *['-DCMAKE_CUDA_ARCHITECTURES="$FARM_CMAKE_ARCHS"'] * sources.has_kernels,
        *_cuda_switches(calls),
    ]
    commands = ['cmake --build build -j "$FARM_JOBS"']
    if installed or (installs and not programs):
        configure.append("-DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_RPATH='$ORIGIN/../lib'")
        commands.append("cmake --install build --prefix stage")
    else:
        configure.append("-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON")
        # These, unlike the plain variables, are seldom set by the project itself.
        for kind, folder in (("RUNTIME", "bin"), ("LIBRARY", "lib"), ("ARCHIVE", "lib")):
            if kind != "ARCHIVE" or not programs:
                configure.append(f'-DCMAKE_{kind}_OUTPUT_DIRECTORY_RELEASE="$PWD/stage/{folder}"')
    program = main_program(installed or programs, name)
    return Guess(
        tool="CMake",
        name=name,
        version=dict(pairwise(project)).get("VERSION", ""),
        commands=(" \\\n  ".join(configure), *commands),
        files={".": "stage"},
        program=f"bin/{_output_name(program, calls)}" if program else "",
        links=" ".join(
            word for command, words in calls if command.endswith("link_libraries") for word in words
        ),
    )


def _calls(sources: Sources, folder: str, known: dict[str, str], seen: set[str]) -> Iterator[Call]:
    """Every command in order, whatever `if` it stands under, with plain variables filled in."""
    if folder in seen or len(seen) >= _MOST_LISTS:
        return
    seen.add(folder)
    text = re.sub(r'("[^"\n]*")|#.*', r"\1", sources.text(f"{folder}/CMakeLists.txt"))
    for name, arguments in re.findall(
        r"(?m)^[ \t]*(\w+)[ \t]*\(([^()]*(?:\([^()]*\)[^()]*)*)\)", text
    ):
        filled = re.sub(r"\$\{(\w+)\}", lambda found: known.get(found[1], found[0]), arguments)
        words = [word.strip('"') for word in re.findall(r'"[^"]*"|[^\s"]+', filled)]
        if not words:
            continue
        command = name.lower()
        yield command, words
        if command == "project":
            known["PROJECT_NAME"] = words[0]
            known.setdefault("CMAKE_PROJECT_NAME", words[0])
        elif command == "set" and len(words) > 1:
            known[words[0]] = " ".join(
                words[1 : words.index("CACHE", 1) if "CACHE" in words[1:] else None]
            )[:1000]
        elif command == "add_subdirectory" and is_plain(words[0]):
            yield from _calls(
                sources, posixpath.normpath(f"{folder}/{words[0]}"), dict(known), seen
            )


def _cuda_switches(calls: list[Call]) -> list[str]:
    """Options such as WITH_CUDA and GGML_CUDA, which are often off by default."""
    switches = (
        f"-D{words[0]}=ON"
        for command, words in calls
        if command == "option"
        and re.fullmatch(r"(\w+_)?CUDA|CUDA_ENABLED?", words[0], re.ASCII)
        and not re.search(r"(^|_)(NO|DISABLE|WITHOUT|STATIC)_", words[0])
        and words[-1].upper() != "ON"
    )
    return list(dict.fromkeys(switches))


def _output_name(program: str, calls: list[Call]) -> str:
    for command, words in calls:
        if command == "set_target_properties" and program in words and "OUTPUT_NAME" in words[:-1]:
            name = words[words.index("OUTPUT_NAME") + 1]
            return name if is_plain(name) else program
    return program
