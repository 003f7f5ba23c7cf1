from farm.report.model import JobReport, Report
from farm.report.timing import critical_path, timeline


def report(*jobs):
    return Report(
        run=1,
        verdict="ready",
        jobs=tuple(
            JobReport(
                id=id,
                stage="build",
                target=None,
                node=node,
                state="passed",
                started=1000 + start,
                seconds=seconds,
                after=tuple(after),
            )
            for id, node, start, seconds, after in jobs
        ),
    )


def test_the_critical_path_follows_what_was_waited_for_longest():
    ran = report(
        ("a", None, 0, 1, ""), ("b", "n", 1, 2, "a"), ("c", "n", 1, 7, "a"), ("d", "n", 8, 2, "bc")
    )
    assert [job.id for job in critical_path(ran)] == ["a", "c", "d"]
    controller, node = timeline(ran).lanes
    assert (controller.node, controller.rows, node.rows) == ("controller", 1, 2)
    assert [(bar.left, bar.width, bar.row) for bar in node.bars] == [
        (10, 20, 0),
        (10, 70, 1),
        (80, 20, 0),
    ]


def test_the_night_before_a_retry_is_left_out():
    drawn = timeline(report(("a", "n", 0, 10, ""), ("b", "n", 36_010, 10, "a")))
    assert (drawn.seconds, drawn.paused) == (20, 36_000)
    assert [bar.left for bar in drawn.lanes[0].bars] == [0, 50]
