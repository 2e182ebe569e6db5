"""Logarithms of probabilities, in which 0 counts as the smallest normal number."""

import math

from lossmith._backends import Array, Backend
from lossmith._values import Range, smallest_normal

TARGET_RANGE = Range(0, 1, "A target of {value:.9g} is outside [0, 1]. If it marks padding, mask it.")


def probability_range(call_for_logits: str) -> Range:
    return Range(
        0, 1, f"A probability of {{value:.9g}} is outside [0, 1]. For logits, use {call_for_logits}."
    )


def log_probability(xp: Backend, p: Array) -> Array:
    return xp.log(xp.clip(p, smallest_normal(xp, p)))


def log_probability_slope(xp: Backend, p: Array) -> Array:
    """The derivative of `log_probability`: 1 / p, and 0 where p has been raised."""
    tiny = smallest_normal(xp, p)
    return xp.reaches(p, tiny) / xp.clip(p, tiny)


def log_complement(xp: Backend, p: Array) -> Array:
    """log(1 - p), accurate for small p."""
    uncertain = xp.step(1 - p)
    return xp.add_product(xp.log1p(xp.scale(-p, uncertain)), math.log(smallest_normal(xp, p)), 1 - uncertain)


def power(xp: Backend, base: Array, exponent: Array | float) -> Array:
    """base ** exponent for a base in [0, 1], with finite derivatives at 0."""
    if isinstance(exponent, float) and exponent in (1, 2):
        return base if exponent == 1 else xp.square(base)
    return xp.exp(exponent * log_probability(xp, base))
