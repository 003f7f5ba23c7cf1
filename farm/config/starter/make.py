"""Projects with a plain Makefile."""

import re
from pathlib import Path

from farm.config.starter.guess import Guess, Sources, is_plain, main_program

_ASSIGNMENT = re.compile(r"(?m)^(?:export +)?(\w+)[ \t]*([:?+]?)=[ \t]*(.*)")
_RULE = re.compile(r"(?m)^([^\s:=][^:=\n]*):(?!=)([^=\n]*)\n((?:\t.*\n)*)")
_ARCH_FLAGS = re.compile(r"(\s*(-gencode|--generate-code|-arch|--gpu-architecture|-code)[= ]+\S+)+")
_TOOLKIT = re.compile(r"CUDA_?(INSTALL_)?(PATH|HOME|DIR|ROOT)")
_CHORES = {"all", "check", "clean", "default", "install", "run", "test"}


def guess(sources: Sources) -> Guess | None:
    file = next((name for name in ("GNUmakefile", "makefile", "Makefile") if sources.has(name)), "")
    if not file:
        return None
    text = re.sub(r"#.*", "", sources.text(file).replace("\\\n", " ")) + "\n"
    variables: dict[str, str] = {}
    for name, kind, value in _ASSIGNMENT.findall(text):
        before = variables.get(name, "")
        variables[name] = f"{before} {value}".strip() if kind == "+" else before or value.strip()
    made = _default_goals(text, variables)
    programs = [path for path in made if not re.search(r"\.(a|so)\b", path)]
    files = {f"{'bin' if path in programs else 'lib'}/{Path(path).name}": path for path in made}
    # Kernels that are files of their own are most often loaded from beside the program.
    kernels = re.findall(r"(?m)^[^\s:][^:=\n]*:[^=\n]* (\w+\.(?:fatbin|cubin|ptx))\b", text)
    files |= {f"bin/{name}": name for name in kernels}
    program = main_program(programs, sources.folder.name)
    return Guess(
        tool="Make",
        name=Path(program).stem if len(programs) == 1 else "",
        version=variables.get("VERSION", ""),
        commands=_commands(variables) if sources.has_kernels else ('make -j "$FARM_JOBS"',),
        files=files or {"bin/": "PATH/OF/THE/PROGRAM"},
        program=f"bin/{Path(program).name}" if program else "",
        links=text,
    )


def _commands(variables: dict[str, str]) -> tuple[str, ...]:
    make = ['make -j "$FARM_JOBS"']
    make += [f'{name}="$CUDA_HOME"' for name in variables if _TOOLKIT.fullmatch(name)]
    make += ["NVCC=nvcc"] * bool(re.fullmatch(r"/\S*/nvcc", variables.get("NVCC", "")))
    if holder := next(
        (name for name, value in variables.items() if _ARCH_FLAGS.fullmatch(value)), ""
    ):
        return (" ".join([*make, f'{holder}="$FARM_GENCODE"']),)
    return ('export NVCC_APPEND_FLAGS="$FARM_GENCODE"', " ".join(make))


def _expanded(text: str, variables: dict[str, str]) -> list[str]:
    for _ in range(5):
        text = re.sub(
            r"\$[({](\w+)[)}]", lambda found: variables.get(found[1], "")[:1000], text[:10_000]
        )
    return [word.removeprefix("./") for word in text.split()]


def _default_goals(text: str, variables: dict[str, str]) -> list[str]:
    """The programs and libraries that a bare `make` builds."""
    rules: dict[str, tuple[list[str], str]] = {}
    phony = set(_CHORES)
    for targets, needs, recipe in _RULE.findall(text):
        if targets.strip() == ".PHONY":
            phony.update(needs.split())
        for target in filter(is_plain, _expanded(targets, variables)):
            earlier = rules.get(target, ([], ""))
            rules[target] = (earlier[0] + _expanded(needs, variables), earlier[1] + recipe)
    made, reached = [], [next(iter(rules), "")]
    for goal in reached:
        needs, recipe = rules.get(goal, ([], ""))
        written = re.findall(r"-o (\S+)", " ".join(_expanded(recipe, variables)))
        if outputs := [path.removeprefix("./") for path in written if "$" not in path]:
            made += outputs
        elif goal in phony or (goal in rules and not recipe and "." not in " ".join(needs)):
            reached += [need for need in needs if need not in reached]
        elif "mkdir" not in recipe or written:
            made.append(goal)
    wanted = re.compile(r"[^.]+(\.(a|out|exe|x|so[.\d]*))?")
    return [
        path for path in dict.fromkeys(made) if is_plain(path) and wanted.fullmatch(Path(path).name)
    ]
