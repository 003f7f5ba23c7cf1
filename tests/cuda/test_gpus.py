import pytest

from farm.cuda.gpus import generations, runs_on


@pytest.mark.parametrize(
    ("kind", "arch", "gpus"),
    [
        ("sass", "80", "80 86 87 89"),
        ("sass", "86", "86 87 89"),
        ("sass", "90a", "90"),
        ("sass", "100", "100 103"),
        ("sass", "100a", "100"),
        ("sass", "101", ""),
        ("sass", "120f", "120 121"),
        ("ptx", "90", "90 100 103 110 120 121"),
        ("ptx", "90a", "90"),
        ("ptx", "100f", "100 103"),
        ("other", "90", ""),
    ],
)
def test_which_gpus_run_an_image(kind, arch, gpus):
    assert [gpu.arch for gpu in generations() if runs_on(kind, arch, gpu.arch)] == gpus.split()
