"""Blocks of rows whose temporary arrays stay in the CPU cache."""

import math

_ELEMENTS_PER_BLOCK = 2**17


def list_row_blocks(shape: tuple[int, ...]) -> list[slice]:
    """Split the first axis of an array of this shape."""
    step = max(1, _ELEMENTS_PER_BLOCK // max(1, math.prod(shape[1:])))
    return [slice(start, start + step) for start in range(0, shape[0], step)]
