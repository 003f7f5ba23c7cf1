import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.jobs.tree import Entry, Tree
from farm.pipeline.globs import matching

TREE = Tree.of(Entry(path, "file") for path in ("a.cu", "k/b.cu", "k/c+.cu", "k/deep/d.cu"))


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.cu", ["a.cu"]),
        ("./k/*.cu", ["k/b.cu", "k/c+.cu"]),
        ("k/**/?.cu", ["k/b.cu", "k/deep/d.cu"]),
        ("k/c+.cu", ["k/c+.cu"]),
        ("k/[a-b]*", ["k/b.cu"]),
        ("k/[!b]*", ["k/c+.cu"]),
    ],
)
def test_patterns(pattern, found):
    assert matching(TREE, pattern) == found


@given(st.text(alphabet="abk/*?[]!-^\\.", max_size=12))
def test_any_pattern_gives_only_files_of_the_tree(pattern):
    assert set(matching(TREE, pattern)) <= {entry.path for entry in TREE}
