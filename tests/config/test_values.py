import pytest

from farm.config.values import seconds, size_bytes
from farm.errors import UsageError


def test_lengths_of_time():
    spellings = (5400, "5400", "90m", "1h30m", "1.5H", " 1 hour 30 min ")
    assert {seconds(text) for text in spellings} == {5400}
    assert seconds("7d") == 7 * 86400


def test_sizes():
    spellings = (6 << 30, "6G", "6g", "6 GB", "6GiB", "6144M", "6.0Gi")
    assert {size_bytes(text) for text in spellings} == {6 << 30}


@pytest.mark.parametrize("parse", [seconds, size_bytes])
@pytest.mark.parametrize("text", ["", -1, "1,5", "1:30", "h", "nan", "1e9", "3 parsecs", "9" * 400])
def test_anything_else_is_refused(parse, text):
    with pytest.raises(UsageError, match="write it like"):
        parse(text)
