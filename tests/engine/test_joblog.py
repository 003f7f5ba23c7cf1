from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from farm.engine import joblog
from farm.engine.joblog import AttemptLog, JobLog
from farm.engine.masking import Masker
from farm.jobs.request import Site
from farm.store.attempts import Attempt
from farm.store.home import Store
from tests.engine.machines import node

OUTPUT = b"one sesame two ses sesamesesame three\n" * 3 + b"sesa"
STEPS = st.lists(st.integers(1, 20) | st.sampled_from(["crash", "power cut"]), max_size=30)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(STEPS)
def test_no_byte_is_lost_or_doubled_whenever_the_controller_dies(tmp_path, monkeypatch, steps):
    monkeypatch.setattr(joblog, "_CHECKPOINT_EVERY", 16)
    attempts, log = Store().attempts, JobLog(tmp_path / "log", Masker(["sesame"]))
    log.path.write_text("ours\n")
    attempts.forget("a")
    place = {"name": "a", "run": 1, "job": "j", "node": "n", "address": "", "slots": 1}
    offsets = {"log_start": 5, "log_read": 0, "log_written": 5}
    site = Site(node="n", machine=node("n").machine)
    attempts.add(Attempt(**place, **offsets, gpu=False, site=site, secrets="", started=0))

    copy = AttemptLog(log, attempts.of_run(1)[0], attempts)
    for step in steps:
        if step == "power cut":
            log.cut(max(5, log.size() - 9))
        if isinstance(step, str):
            copy = AttemptLog(log, attempts.of_run(1)[0], attempts)
        else:
            copy.write(OUTPUT[copy.read : copy.read + step])
    copy.write(OUTPUT[copy.read :], final=True)
    log.line("judged")

    masked = OUTPUT.replace(b"sesame", b"***")
    assert log.path.read_bytes() == b"ours\n" + masked + b"\njudged\n"
