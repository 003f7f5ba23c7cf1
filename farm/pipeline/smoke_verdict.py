"""Judges a smoke job, and says which launch passed, which did not, where, and why."""

import re
from pathlib import PurePosixPath

from msgspec.structs import replace

from farm.errors import Fault
from farm.jobs.job import Context
from farm.jobs.machine import Gpu
from farm.jobs.outcome import Outcome, facts_of
from farm.jobs.request import Result
from farm.pipeline.explain import TAIL_BYTES, Explanation, explain, explain_text, plain_lines
from farm.pipeline.smoke_facts import Launch, SmokeFacts
from farm.pipeline.smoke_gpus import gpu_need
from farm.pipeline.smoke_records import Record, Records
from farm.pipeline.smoke_request import planned_modes
from farm.pipeline.smoke_trial import Trial

_ROOM_LACKS = 77


def smoke_verdict(trial: Trial, context: Context, result: Result) -> Outcome:
    records = Records(result.outputs, context.blobs)
    room, node = records.facts("room"), result.site.node
    if result.exit_code == _ROOM_LACKS and "lacks" in room:
        return Outcome("not-run", f"no clean room on {node}: {room['lacks']}", fix=room["remedy"])
    if result.ended_by == "memory":
        return Outcome("failed", f"on {node}: the test was killed for lack of memory")
    refused = records.text("refused").strip()
    known = explain(result.log) if result.exit_code or refused else None
    if result.exit_code or result.ended_by or (known and known.name == "disk-full"):
        raise Fault(f"the clean room failed: {_last_words(result)}", where=node)

    gpu = _gpu(room.get("gpu", ""), result) if trial.test.gpu else None
    facts = SmokeFacts(
        test=trial.name,
        command=trial.test.run,
        packages=tuple(trial.packages),
        host=node,
        room=room["room"],
        image=trial.host.image,
        image_digest=result.site.image if trial.host.image else "",
        glibc=room.get("glibc", ""),
        emulator=room.get("emulator", ""),
        cpu_level=trial.host.level,
        gpu=gpu.name if gpu else "",
        gpu_arch=gpu.arch if gpu else "",
        python=room.get("python", ""),
    )
    if trial.test.gpu and not _covers(trial, context, gpu):
        return Outcome("not-run", f"{node} did not grant a GPU that the release has code for")
    if refused:
        outcome = _refused(refused, records.text("wheel.output"), facts)
    else:
        archive = trial.archives(context)[0].archive
        ran = [_excused(record, facts) for record in records.launches(trial)]
        facts = _with_launches(facts, ran, trial, archive)
        outcome = _outcome(archive, ran, facts)
    return replace(outcome, facts=facts_of(facts))


def _last_words(result: Result) -> str:
    with result.log.open("rb") as log:
        log.seek(max(0, result.log.stat().st_size - TAIL_BYTES))
        lines = plain_lines(log.read().decode(errors="replace"))
    return "; ".join(lines[-2:]) or f"it ended with {result.ended_by or result.exit_code}"


def _gpu(uuid: str, result: Result) -> Gpu | None:
    """A cluster's GPUs are not known by uuid, but may all be of one kind."""
    gpus = result.site.machine.gpus
    candidates = [gpu for gpu in gpus if gpu.uuid == uuid] or gpus
    return candidates[0] if uuid and len({gpu.arch for gpu in candidates}) == 1 else None


def _covers(trial: Trial, context: Context, gpu: Gpu | None) -> bool:
    need = gpu_need(trial, context)
    if gpu is None or isinstance(need, Outcome):
        return False
    return need.archs is None or gpu.arch in need.archs


def _excused(record: Record, facts: SmokeFacts) -> Record:
    """What only the emulator cannot do is not the release's fault, and not a pass either."""
    if facts.emulator and not facts.cpu_level and "Exec format error" in record.output:
        reason = "it starts another copy of itself, which qemu cannot follow"
        return replace(record, launch=replace(record.launch, state="not-run", reason=reason))
    return record


def _with_launches(facts: SmokeFacts, ran: list[Record], trial: Trial, archive: str) -> SmokeFacts:
    launches = {(record.launch.mode, record.launch.variant): record.launch for record in ran}
    listed = [
        launches.get((mode, ""))
        or Launch(mode=mode, state="not-run", reason="an earlier launch timed out")
        for mode in planned_modes(trial, wheel=archive.endswith(".whl"))
    ]
    cold, warm = listed[0], launches.get(("absolute", "warm"))
    for (_, variant), launch in launches.items():
        telling = {"warm": "failed", "plain-path": "passed", "no-jit": launch.state}
        if launch.state == telling.get(variant) and (variant != "warm" or cold.state == "passed"):
            listed.append(launch)
    return replace(
        facts,
        launches=tuple(listed),
        cold_seconds=cold.seconds if cold.state == "passed" else None,
        warm_seconds=warm.seconds if warm and warm.state == "passed" else None,
    )


def _refused(refused: str, output: str, facts: SmokeFacts) -> Outcome:
    lines = plain_lines(output)
    reason = f"{refused}\non {_host(facts)}" + (f": {lines[-1]}" if lines else "")
    if known := explain_text(output, at_launch=True):
        return Outcome("failed", reason, known.cause, known.fix)
    if "No matching distribution" in output:
        return Outcome("failed", reason, fix="pin all that the wheel requires in `requirements`")
    return Outcome("failed", reason)


def _outcome(archive: str, ran: list[Record], facts: SmokeFacts) -> Outcome:
    failed = [launch for launch in facts.launches if launch.state == "failed"]
    if not failed:
        skipped = [launch for launch in facts.launches if launch.state == "not-run"]
        if skipped:
            return Outcome("not-run", f"on {_host(facts)}: {skipped[0].reason}")
        return Outcome("passed")

    first = next(record for record in ran if record.launch == failed[0])
    passed = [launch for launch in facts.launches if launch.state == "passed"]
    program = PurePosixPath(facts.command[0])
    if passed and passed[0].variant == "plain-path":
        headline = f"{archive} starts from a plain folder, but not from one named 'my apps é中'"
    elif passed:
        good = _ways([launch for launch in passed if not launch.variant], program, "and")
        headline = f"{archive} starts {good}, but not {_ways(failed, program, 'or')}"
    elif facts.cpu_level:
        headline = f"{archive} fails on an emulated {facts.cpu_level} CPU, which it promises"
    else:
        headline = f"{archive} fails its test of {program}, however it is launched"
        if len(failed) == 1:
            headline = f"{archive} fails its test of {program}"

    known = None if first.wrong_output else explain_text(first.output, at_launch=True)
    ending = explain_text(first.launch.reason, at_launch=True) if not first.wrong_output else None
    said = known.line if known else _last_line(first.output)
    detail = f"{said} ({first.launch.reason})" if said else first.launch.reason
    cause, fix = _cause(first, passed, known or ending, facts)
    return Outcome("failed", f"{headline}\non {_host(facts)}: {detail}", cause, fix)


def _last_line(output: str) -> str:
    return next(reversed(plain_lines(output)), "")


def _cause(
    first: Record, passed: list[Launch], known: Explanation | None, facts: SmokeFacts
) -> tuple[str, str]:
    """The difference between the launch that passed and the one that did not says the most."""
    variant = first.launch.variant
    if variant == "no-jit":
        return (
            f"it has no SASS for {facts.gpu} and is served from PTX",
            "compile SASS for this GPU; if it loads PTX on purpose, set `jit = true` on the test",
        )
    if variant == "warm":
        return "it cannot read what its first run left in HOME", "check how it reuses its cache"
    if any(launch.variant == "plain-path" for launch in passed):
        return (
            "it splits its own path at spaces, or takes it to be ASCII",
            "quote paths in scripts, and pass them on as single arguments",
        )
    if passed and first.launch.mode != "absolute":
        return (
            "the program finds its folder from argv[0] or dladdr; read /proc/self/exe instead",
            'in a wrapper script, use "$(dirname "$(readlink -f "$0")")"',
        )
    if known:
        return known.cause, known.fix
    if first.wrong_output and facts.gpu and re.search(r"(?i)\bcpu\b|fall", first.output):
        return "it fell back to the CPU", "make it fail when it cannot use the GPU, to see why"
    return "", ""


def _ways(launches: list[Launch], program: PurePosixPath, last: str) -> str:
    folder = f"{program.parent}/" if program.parent.name else "its folder"
    names = {
        "absolute": "by absolute path",
        "relative": f"as ./{program.name} from {folder}",
        "path": "through PATH",
        "symlink": "through a symlink",
        "no-jit": "with PTX JIT off",
        "warm": "a second time",
    }
    *most, final = [names[launch.variant or launch.mode] for launch in launches]
    return f"{', '.join(most)} {last} {final}" if most else final


def _host(facts: SmokeFacts) -> str:
    details = ", ".join(filter(None, (facts.image, facts.gpu, facts.emulator)))
    return f"{facts.host} ({details})" if details else facts.host
