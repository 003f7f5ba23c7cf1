import pytest

from farm.binary.names import plain_name


@pytest.mark.parametrize(
    ("mangled", "plain"),
    [
        ("saxpy", "saxpy"),
        ("_Z5saxpy6Matrix", "saxpy"),
        ("_ZL4normPf", "norm"),
        ("_ZN2ns5saxpyIfEEvPT_", "ns::saxpy"),
        ("__nv_static_9__b414_k_cu__ZN12_GLOBAL__N_14sortEv", "sort"),
        ("_Z", "_Z"),
    ],
)
def test_plain_name(mangled, plain):
    assert plain_name(mangled) == plain
