from hypothesis import given
from hypothesis import strategies as st

from farm.engine.masking import Masker, fingerprint, fingerprint_matches

WORDS = st.text("abc", min_size=1, max_size=5)


@given(st.lists(WORDS, max_size=3), st.lists(st.text("abc\n", max_size=7), max_size=8))
def test_chunk_borders_change_nothing(secrets, chunks):
    masker, written, held = Masker(secrets), b"", b""
    for chunk in chunks:
        masked, held = masker.split(held + chunk.encode())
        written += masked
    written += masker.split(held, final=True)[0]

    assert written.decode() == masker.text("".join(chunks))
    assert not any(secret.encode() in written for secret in secrets)


def test_only_what_could_be_a_secret_is_held_back():
    masker = Masker(["sesame"])

    assert masker.split(b"building\n") == (b"building\n", b"")
    assert masker.split(b"open ses") == (b"open ", b"ses")


def test_each_long_line_of_a_key_file_is_masked_by_itself():
    masker = Masker(['{\r\n  "key": "0123456789"\r\n}\r\n'])

    assert masker.text('{ "key": "0123456789" }') == "{ *** }"


def test_a_fingerprint_knows_the_values_without_holding_them():
    stored = fingerprint({"KEY": "sesame"}, "salt")

    assert "sesame" not in stored
    assert fingerprint_matches(stored, {"KEY": "sesame", "OTHER": "x"}, "salt")
    assert not fingerprint_matches(stored, {"KEY": "barley"}, "salt")
    assert not fingerprint_matches(stored, {}, "salt")
