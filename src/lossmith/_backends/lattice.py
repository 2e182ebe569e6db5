"""The generic CTC lattice: the forward recursion of Graves et al. (2006), for autodiff to follow."""

import math
from typing import TYPE_CHECKING

from lossmith._backends.terms import Array

if TYPE_CHECKING:
    from lossmith._backends.generic import Primitives

#: Stands for log 0, since the sum of two impossible paths has no gradient at -inf.
IMPOSSIBLE = -1e30


def align_all_ways(
    xp: "Primitives", log_probs: Array, labels: Array, frames: Array, lengths: Array, blank: int
) -> Array:
    """See `Primitives.ctc`."""

    def shifted(x: Array) -> Array:
        return xp.concat([xp.full_like(x[:, :1], IMPOSSIBLE), x[:, :-1]], axis=1)

    def either(a: Array, b: Array) -> Array:
        return xp.where(a > b, a, b) + xp.softplus_excess(a - b)

    # Column i holds the paths that have spelt i labels: those still on the last one, and those in a blank.
    labels = xp.concat([xp.full_like(lengths[:, None], blank), labels], axis=1)
    repeated = labels == xp.concat([labels[:, :1], labels[:, :-1]], axis=1)
    spelt = xp.positions(labels, 1)

    def advance(state: tuple[Array, ...], frame: Array) -> tuple[Array, ...]:
        on_label, on_blank, left = state
        frame = xp.clip(frame, IMPOSSIBLE)
        anywhere = either(on_label, on_blank)
        # A label that repeats the one before it can only follow a blank.
        entering = xp.where(repeated, shifted(on_blank), shifted(anywhere))
        next_label = either(on_label, entering) + xp.take_along_axis(frame, labels, axis=1)
        next_blank = anywhere + frame[:, blank : blank + 1]
        return xp.where(left > 0, next_label, on_label), xp.where(left > 0, next_blank, on_blank), left - 1

    nowhere = xp.full_like(xp.astype(labels, log_probs.dtype), IMPOSSIBLE)
    start = nowhere, xp.where(spelt == 0, 0.0, nowhere), frames[:, None]
    on_label, on_blank, _ = xp.fold(advance, start, xp.permute_dims(log_probs, (1, 0, 2)))
    loss = -xp.pick(either(on_label, on_blank), lengths[:, None], 1)[:, 0]
    return xp.where(loss > -IMPOSSIBLE / 2, math.inf, loss)
