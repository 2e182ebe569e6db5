"""Loops that work eagerly, in tf.function with unknown lengths, and under XLA."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from lossmith._backends.autograph import unconverted
from lossmith._backends.terms import Array


def fold(step: Callable[[Any, Array], Any], state: tuple[Array, ...], items: Array) -> Any:
    def advance(state: tuple[Array, ...], item: Array) -> tuple[Array, ...]:
        after = step(state, item)
        return tuple(tf.ensure_shape(new, old.shape) for new, old in zip(after, state, strict=True))

    return state if items.shape[0] == 0 else tf.foldl(unconverted(advance), items, state)


def map_chunks(
    function: Callable[..., Array], rows: Sequence[Array], shared: Sequence[Array], size: int
) -> Array:
    """See `Backend.map_chunks`. XLA needs chunks of one shape, so the last is filled up with zeros."""
    count = tf.shape(rows[0])[0]
    chunks = tf.maximum(-(-count // size), 1)
    length = -(-count // chunks)

    def split(x: Array) -> Array:
        padded = tf.pad(x, [[0, chunks * length - count]] + [[0, 0]] * (x.ndim - 1))
        parts = tf.reshape(padded, tf.concat([[chunks, length], tf.shape(x)[1:]], 0))
        return tf.ensure_shape(parts, [None, None, *x.shape[1:]])

    operands = [*(x if x is None else split(x) for x in rows), *shared]
    floats = [at for at, x in enumerate(operands) if x is not None and x.dtype.is_floating]

    @unconverted
    def mapped(*values: Array) -> tuple[Array, Callable[[Array], list[Array]]]:
        def chunk(index: Array) -> list[Array]:
            given = dict(zip(floats, values, strict=True))
            whole = [given.get(at, x) for at, x in enumerate(operands)]
            return [x if x is None else x[index] for x in whole[: len(rows)]] + whole[len(rows) :]

        def backward(upstream: Array) -> list[Array]:
            def add(index: Array, totals: list[Array]) -> tuple[Array, list[Array]]:
                inputs = chunk(index)
                watched = [inputs[at] for at in floats]
                with tf.GradientTape() as tape:
                    tape.watch(watched)
                    result = function(*inputs)
                found = tape.gradient(result, watched, upstream[index], unconnected_gradients="zero")
                return index + 1, [
                    total.write(index, part) if at < len(rows) else total + part
                    for at, total, part in zip(floats, totals, map(tf.convert_to_tensor, found), strict=True)
                ]

            zeros = [
                tf.TensorArray(x.dtype, chunks) if at < len(rows) else tf.zeros_like(x)
                for at, x in zip(floats, values, strict=True)
            ]
            _, totals = tf.while_loop(
                lambda index, _: index < chunks,
                add,
                (0, zeros),
                parallel_iterations=1,
                maximum_iterations=chunks,
            )
            return [x.stack() if at < len(rows) else x for at, x in zip(floats, totals, strict=True)]

        forward = unconverted(lambda index: function(*map(_untracked, chunk(index))))
        results = tf.map_fn(
            forward, tf.range(chunks), parallel_iterations=1, fn_output_signature=rows[0].dtype
        )
        return results, backward

    results = tf.custom_gradient(mapped)(*(operands[at] for at in floats))
    joined = tf.reshape(results, tf.concat([[chunks * length], tf.shape(results)[2:]], 0))[:count]
    return tf.ensure_shape(joined, [rows[0].shape[0], *results.shape[2:]])


def _untracked(x: Array | None) -> Array | None:
    """Or an eager tape would keep every chunk's temporaries until the forward pass ends."""
    return x if x is None else tf.stop_gradient(x)
