"""Drop-ins for the L1 and L2 penalties of keras.regularizers."""

from typing import Any

import keras

from lossmith import penalties
from lossmith._backends import Array, find_backend
from lossmith._backends.autograph import unconverted
from lossmith.keras._conventions import as_tensor, option, register

__all__ = ["L1", "L1L2", "L2", "l1", "l1_l2", "l2"]


@unconverted
class _Penalty(keras.regularizers.Regularizer):
    """Goes before a Keras class among the bases, which then supplies the constructor and config."""

    @unconverted
    def __call__(self, x: Any) -> Array:
        x = as_tensor(x)
        xp, total = find_backend(x)[0], 0.0
        for name, penalty in [("l1", penalties.l1), ("l2", penalties.l2)]:
            factor = option(xp, getattr(self, name, 0.0), x)
            if not isinstance(factor, float) or factor:
                total += penalty(x) * factor
        return keras.ops.cast(total, x.dtype)


class L1(_Penalty, keras.regularizers.L1):
    pass


class L2(_Penalty, keras.regularizers.L2):
    pass


class L1L2(_Penalty, keras.regularizers.L1L2):
    pass


l1, l2, l1_l2 = L1, L2, L1L2
register(__name__, L1, L2, L1L2)
