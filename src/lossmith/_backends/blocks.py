"""The block executor: runs any loss on pieces small enough for its temporaries to stay in cache."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lossmith._backends.backend import Backend
from lossmith._backends.terms import Array, Kernel

#: A block's place in the whole; None if it is the whole.
Index = tuple[slice, ...] | None


def partition(shape: Sequence[int], strides: Sequence[int], axis: int | None, size: int) -> list[Index]:
    """Cut `shape` into blocks of at most `size` elements, in memory order, never across `axis`."""
    if math.prod(shape) <= size:
        return [None]
    steps = list(shape)
    room = size if axis is None else size // shape[axis]
    for cut in sorted(range(len(shape)), key=lambda other: abs(strides[other])):
        if cut != axis:
            pieces = math.ceil(shape[cut] / max(room, 1))
            steps[cut] = math.ceil(shape[cut] / pieces)
            room //= shape[cut]
    parts = (
        [slice(start, start + step) for start in range(0, length, step)]
        for length, step in zip(shape, steps, strict=True)
    )
    return list(itertools.product(*parts))


def block_of(operand: Array | None, index: Index) -> Array:
    """The operand's part of a block. An axis of length 1 serves every block."""
    if operand is None or index is None:
        return operand
    return operand[
        tuple([slice(None) if n == 1 else part for n, part in zip(operand.shape, index, strict=True)])
    ]


def run_blocks(
    xp: Backend,
    kernel: Kernel,
    operands: Sequence[Array],
    axis: int | None,
    divisor: float | None,
    blocks: list[Index],
    write_gradient: Callable[[Index, Array, Array | None], None] | None = None,
) -> Array:
    """`Backend.evaluate`, block by block. `write_gradient` receives each block's slope and weight."""

    def weighted_losses(index: Index) -> Array:  # a function, so that its temporaries die with the block
        losses, slope, weight = kernel(xp, *[block_of(operand, index) for operand in operands])
        result = xp.reduced(losses, weight, None if divisor is None else 1)
        if write_gradient is not None:
            assert slope is not None
            del losses  # the slope can then take its place in the cache
            write_gradient(index, slope(), weight)
        return result

    keep_temporaries_on_heap()
    if divisor is not None:
        total = 0.0  # a double, so that many blocks add up without loss
        for index in blocks:
            part = weighted_losses(index)
            total += float(part)
        return xp.scalar(total / divisor, part.dtype, part)
    first = weighted_losses(blocks[0])
    if len(blocks) == 1:
        return first
    shape = [1 if other == axis else n for other, n in enumerate(operands[0].shape)]
    result = xp.empty(shape, dtype=first.dtype, device=xp.device(first))
    result[blocks[0]] = first
    for index in blocks[1:]:
        result[index] = weighted_losses(index)
    return result


def as_factors(stated: Any, weight: Array | None, divisor: float | None) -> tuple[Array, Any]:
    """The gradient, from what a `Slope` returned, as a full array and a smaller one or a number."""
    slope, factor = stated if type(stated) is tuple else (stated, 1.0)
    factor = factor if divisor is None else factor / divisor
    return slope, factor if weight is None else weight * factor


@functools.cache
def keep_temporaries_on_heap() -> None:
    # glibc returns freed memory to the kernel beyond twice the largest allocation (up to 32 MiB) that
    # it has seen freed. Until it has seen a large one, every block would page-fault anew.
    np.empty(30 << 20, dtype=np.uint8)
