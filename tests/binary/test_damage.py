import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.binary import ar, elf, fatbin, foreign
from farm.binary.read import read_binary
from farm.binary.span import Damaged, Span
from tests.binary import mutate


@pytest.fixture(scope="module")
def samples(nvcc, tmp_path_factory):
    return mutate.samples(nvcc, tmp_path_factory.mktemp("samples"))


def test_damaged_binaries_are_read_or_refused(samples, tmp_path):
    chance = random.Random(1)
    for name, data in samples.items():
        file = tmp_path / name
        file.write_bytes(data)
        assert mutate.survives(file), name
        read = set()
        for _ in range(60):
            file.write_bytes(mutate.mutated(data, chance))
            read.add(mutate.survives(file))
        assert False in read, name


@given(st.sampled_from(["plain.fatbin", "k.cubin", "libk.a", "librdc.so", "app"]), st.data())
def test_a_cut_off_file_never_passes(samples, name, data):
    whole = samples[name]
    size = data.draw(st.integers(9, len(whole) - 2))
    with pytest.raises(Damaged):
        read_binary(Span.of(whole[:size]), name)


STARTS = [elf.MAGIC + b"\2\1", elf.MAGIC + b"\1\2", ar.MAGIC, fatbin.MAGIC, foreign.MACH_O_MAGIC]


@given(st.sampled_from(STARTS), st.binary(max_size=300))
def test_noise_holds_no_kernels(start, noise):
    try:
        binary = read_binary(Span.of(start + noise), "noise")
    except Damaged:
        return
    assert not any(each.has_kernels for each in binary.fatbins)


@given(st.integers(0, 30000), st.integers(0, 30000))
def test_a_pattern_is_found_across_the_borders_of_windows(before, start):
    for padding in (before, 4090 + before % 12):
        data = bytes(padding) + b"pattern" + bytes(9)
        assert Span.of(data).find(b"pattern", start % len(data)) == data.find(
            b"pattern", start % len(data)
        )
