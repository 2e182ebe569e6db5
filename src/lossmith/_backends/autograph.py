"""Keeps TensorFlow's AutoGraph out of lossmith, without importing TensorFlow."""

from typing import Any, TypeVar

Entry = TypeVar("Entry")


def unconverted(entry: Entry) -> Entry:
    """Mark a function or class as tf.autograph.experimental.do_not_convert does.

    Inside tf.function, AutoGraph would rewrite the source of everything that a call reaches. That takes
    seconds, and gains nothing: no code here branches on a traced value.
    """
    marked: Any = entry
    marked.autograph_info__ = None
    return entry
