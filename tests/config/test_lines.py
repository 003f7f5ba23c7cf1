import json
import tomllib

from hypothesis import given
from hypothesis import strategies as st

from farm.config.lines import line_of

TRICKY = """\
a = '''
[not.a.table]
''''' # b = 1
"b.c" . d = \"\"\"\\
\\\"\"\"\"
[[list]]
[[list]]
when = 1979-05-27 07:32:00.5Z
[list.inner]
items = [ # ]
  "]", [1.5],
  { key = "}" },
]
"""


def test_keys_are_found_past_texts_that_look_like_keys():
    assert tomllib.loads(TRICKY)
    assert line_of(TRICKY, ("not",)) == 0
    assert line_of(TRICKY, ("b.c", "d")) == 4
    assert line_of(TRICKY, ("list", 1, "when")) == 8
    assert line_of(TRICKY, ("list", 1, "inner", "items", 2, "key")) == 12
    assert line_of(TRICKY, ("list", 1, "absent")) == 7


TEXTS = st.text("a.=#[]{}\"'\\, \n\u00e9", max_size=6)


@given(st.dictionaries(TEXTS, st.lists(TEXTS, max_size=2), max_size=5))
def test_any_key_and_value(table):
    text = "\n".join(f"{json.dumps(key)} = {json.dumps(value)}" for key, value in table.items())
    assert [line_of(text, (key,)) for key in table] == list(range(1, len(table) + 1))
