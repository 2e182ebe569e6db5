"""Write a loss once, as a formula, and get weights, masks, reductions and the fast path on every backend.

These are the three entry steps of the built-in losses. Each checks its inputs and returns a `Batch`, whose
`reduce` takes the formula:

>>> def asymmetric(pred, target, *, late=2.0, **options):
...     def formula(xp, pred, target):
...         return xp.relu(target - pred) + late * xp.relu(pred - target)
...
...     return elementwise(pred, target, **options).reduce(formula)
>>> float(asymmetric([1.0, 5.0, 9.0], [2.0, 3.0, 0.0], mask=[1, 1, 0]))
2.5
"""

from lossmith.losses._batch import Batch
from lossmith.losses._entry import classwise, elementwise, vectorwise

__all__ = ["Batch", "classwise", "elementwise", "vectorwise"]
