"""The variables of a TensorFlow checkpoint, as NumPy arrays. No graph is loaded."""

import tensorflow as tf

from lossmith._backends.terms import Array


def variable_names(prefix: str) -> list[str]:
    try:
        return [name for name, _ in tf.train.list_variables(prefix)]
    except tf.errors.OpError as error:
        raise ValueError(f"Cannot read the checkpoint {prefix}: {error.message}") from None


def read_variable(prefix: str, name: str) -> Array:
    try:
        return tf.train.load_variable(prefix, name)
    except (tf.errors.OpError, IndexError) as error:  # the latter if the file is cut short
        raise ValueError(f"Cannot read the weight {name} from {prefix}: {error}") from None
