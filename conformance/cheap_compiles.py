"""Eager JAX compiles each operation for each shape, which at XLA's usual effort dominates the suites' time.

Unoptimised machine code for so small a program takes a third as long to make. Larger programs, such as a weighted loss
or a metric under `jax.jit`, keep every optimisation. JAX has no public way to treat the two apart: XLA_FLAGS holds for
the whole process, TensorFlow included, and `jax.vjp` refuses a function that has `compiler_options`.
"""

import jax
from jax._src import compiler

#: Also for the `compiler_options` of a jit that is there only to save time.
CHEAP = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):  # newer builds of XLA, such as TensorFlow's, no longer have the option
    CHEAP["xla_cpu_use_fusion_emitters"] = False

_MOST_OPERATIONS = 8  # nearly every call of jax.numpy lowers to no more
_EAGER_LOOPS = {"jit_scan", "jit_ctc"}  # which are compiled whole even outside jit
_compile = compiler.compile_or_get_cached


def _compile_eager_cheaply(backend, module, devices, options, *rest, **others):
    blocks = [block for function in module.body for region in function.regions for block in region]
    small = sum(len(block.operations) for block in blocks) <= _MOST_OPERATIONS
    if small or module.operation.attributes["sym_name"].value in _EAGER_LOOPS:
        options.env_option_overrides = list((CHEAP | dict(options.env_option_overrides)).items())
    return _compile(backend, module, devices, options, *rest, **others)


def install():
    compiler.compile_or_get_cached = _compile_eager_cheaply
