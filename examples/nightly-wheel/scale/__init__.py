"""Multiplies numbers on a GPU."""

import ctypes
from pathlib import Path

origin = Path(__file__).with_name("ORIGIN").read_text()
_library = ctypes.CDLL(str(Path(__file__).with_name("libscale.so")))
_library.scale.restype = ctypes.c_char_p


def scale(values, factor):
    array = (ctypes.c_float * len(values))(*values)
    if error := _library.scale(array, len(values), ctypes.c_float(factor)):
        raise RuntimeError(error.decode())
    return list(array)
