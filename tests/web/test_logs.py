import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.web import logs
from farm.web.colours import coloured

PIECES = st.lists(st.sampled_from([b"\n", b"a", b"Needle", b"x" * 40, b"\xff"]), max_size=80)


@pytest.fixture(scope="module")
def small_log(tmp_path_factory):
    """With windows so small that every border is met."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("WINDOW_BYTES", 32), ("_CHUNK", 16), ("_MOST_MATCHES", 2)):
            patch.setattr(logs, name, value)
        yield tmp_path_factory.mktemp("logs") / "log"


@given(PIECES)
def test_paging_either_way_shows_each_byte_once(small_log, pieces):
    small_log.write_bytes(data := b"".join(pieces))
    forward = backward = b""
    while len(forward) < len(data):
        window = logs.window_from(small_log, len(forward))
        assert window.lines[0].number == forward.count(b"\n") + 1
        forward += b"".join(line.data for line in window.lines)
    while len(backward) < len(data):
        window = logs.window_before(small_log, len(data) - len(backward))
        backward = b"".join(line.data for line in window.lines) + backward
    assert forward == backward == data


@given(st.lists(st.sampled_from([b"", b"a needle", b"NEEDLE needle", b"x" * 13]), max_size=30))
def test_search_finds_each_line_once(small_log, lines):
    small_log.write_bytes(data := b"".join(line + b"\n" for line in lines))
    found, at = [], 0
    while at < len(data):
        window = logs.search(small_log, "Needle", at)
        found, at = found + [line.data[:-1] for line in window.lines], window.end
    assert found == [line for line in lines if b"needle" in line]


def test_a_gigabyte_opens_at_its_end(client, run):
    with run.log("build/a").open("wb") as log:
        log.seek(1 << 30)
        log.write(b"\nthe last line\n")
    run.job("build/a")
    page = client.get("/runs/1/logs/build/a").text
    assert f'id="b{(1 << 30) + 1}"' in page
    assert len(page) < 20_000


def test_colours_are_kept_and_nothing_else_of_a_terminal():
    lines = [b"\x1b[01;31m\x1b[Kerror <b>\n", b"still\x1b[m plain\x1b]0;title\x07\n", b"1%\r9%\r\n"]
    assert list(coloured(lines, marked="PLAIN")) == [
        '<span class="bold fg1">error &lt;b&gt;</span>',
        '<span class="bold fg1">still</span> <mark>plain</mark>',
        "9%",
    ]


@given(st.lists(st.sampled_from(["\x1b[", "38", "5", "2", ";", "999", "m", "<", "0"]), max_size=14))
def test_any_escape_gives_only_text_and_spans(pieces):
    (line,) = coloured(["".join(pieces).encode()])
    assert "<" not in str(line).replace("<span", "").replace("</span", "")
    assert "\x1b" not in line
