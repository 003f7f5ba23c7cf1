import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.cuda.archs import parse_archs
from farm.errors import UsageError


@pytest.mark.parametrize(
    ("written", "sass", "ptx"),
    [
        ("80;86;90a;120f", "80 86 90a 120f", ""),
        ("8.0 8.6 9.0+PTX", "80 86 90", "90"),
        ("9.0a;10.3a+PTX", "90a 103a", "103a"),
        ("sm_90a", "90a", ""),
        ("SM_80, compute_90A,", "80", "90a"),
        ("80-real;90-virtual", "80", "90"),
        (" 8.0 ;\r\n 9.0 + ptx ; 80;", "80 90", "90"),
        ([80, "12.0f"], "80 120f", ""),
        (
            "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=[sm_90,compute_90]",
            "80 90",
            "90",
        ),
        ("-arch=sm_89", "89", "89"),
        ("", "", ""),
    ],
)
def test_spellings(written, sass, ptx):
    archs = parse_archs(written)
    assert (archs.sass, archs.ptx) == (tuple(sass.split()), tuple(ptx.split()))
    assert bool(archs) == bool(written)


def test_each_tool_gets_its_own_spelling_with_the_suffix():
    archs = parse_archs("8.0 9.0a 120f+PTX")
    assert archs.text == "8.0 9.0a 120f+PTX"
    assert archs.cmake == "80-real;90a-real;120f-real;120f-virtual"
    assert archs.torch == "8.0;9.0a;12.0f+PTX"
    assert archs.gencode[1::2] == (
        "-gencode=arch=compute_90a,code=sm_90a",
        "-gencode=arch=compute_120f,code=compute_120f",
    )


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ("80;native", "whichever machine builds"),
        ("-arch=native", "whichever machine builds"),
        ("all", "changes with the toolkit"),
        ("all-major", "changes with the toolkit"),
        ("hopper", "not a GPU arch"),
        ("9", "not a GPU arch"),
        ("12", "not a GPU arch"),
        ("80a", "starts at 90a"),
        ("90f", "starts at 100f"),
    ],
)
def test_refusals_give_the_reason(written, reason):
    with pytest.raises(UsageError, match=reason):
        parse_archs(written)


ARCH = st.sampled_from(["75", "80", "90", "90a", "100f", "103a", "121"])


@given(st.lists(st.tuples(ARCH, st.sampled_from(["", "+PTX", "-virtual"])).map("".join)))
def test_what_is_written_reads_back_the_same(words):
    archs = parse_archs(words)
    for text in (archs.cmake, " ".join(archs.gencode)):
        assert (parse_archs(text).sass, parse_archs(text).ptx) == (archs.sass, archs.ptx)
    assert set(parse_archs(archs.torch).ptx) == set(archs.ptx)


@given(st.text("0189.af+PTX-;, sm_real٣²", max_size=12) | st.text(max_size=8))
def test_any_text_is_understood_or_refused(text):
    try:
        archs = parse_archs(text)
    except UsageError:
        return
    assert parse_archs(archs.cmake).archs == archs.archs
