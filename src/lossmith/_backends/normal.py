"""The normal distribution, in the array API alone, which has no erf."""

import math
from typing import Any

# Formula 7.1.26 of Abramowitz and Stegun, highest power first. It gives erfc to within 1.5e-7.
_SCALE = 0.3275911 / math.sqrt(2)
_COEFFICIENTS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)

#: The tanh approximation of the distribution function is (1 + tanh(LINEAR * x + CUBIC * x^3)) / 2.
LINEAR = math.sqrt(2 / math.pi)
CUBIC = 0.044715 * LINEAR


def upper_tail(xp: Any, x: Any) -> Any:
    """The chance that a standard normal value exceeds `x`, for x >= 0, to float32's precision."""
    t = 1 / (1 + _SCALE * x)
    series = _COEFFICIENTS[0] / 2 * t
    for coefficient in _COEFFICIENTS[1:]:
        series += coefficient / 2
        series *= t
    return series * xp.exp(-0.5 * x * x)
