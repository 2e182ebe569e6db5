"""The primitives of a transformer: each backend's own, and its generic twin, against torch in float64."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional

from conformance.bleurt_checkpoints import BACKENDS
from conformance.frameworks import assert_close, to_numpy
from lossmith._backends import Backend, backend_named, find_backend


def _normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


_WIDE_RANGE = np.linspace(-12, 12, 4000, dtype=np.float32).reshape(40, 100)
_MASK = np.arange(5) < np.array([[5], [1]])

# name: (arrays, other arguments, peer)
PRIMITIVES = {
    "linear": (_normal((5, 4), (4, 3), 3), (), lambda x, kernel, bias: functional.linear(x, kernel.T, bias)),
    "layer_norm": (_normal((5, 4), 4, 4), (0.1,), lambda x, *rest: functional.layer_norm(x, (4,), *rest)),
    "gelu": ([_WIDE_RANGE], (), functional.gelu),
    "tanh_gelu": ([_WIDE_RANGE], (), partial(functional.gelu, approximate="tanh")),
    "attention": (
        [*_normal((2, 3, 2, 4), (2, 3, 5, 4), (2, 3, 5, 4)), _MASK],
        (),
        lambda *arrays: functional.scaled_dot_product_attention(*arrays[:3], arrays[3][:, None, None] > 0),
    ),
}


@pytest.mark.parametrize("name", PRIMITIVES)
def test_native_and_generic_agree_with_torch(xp, name):
    arrays, others, peer = PRIMITIVES[name]
    expected = peer(*[torch.tensor(x, dtype=torch.float64) for x in arrays], *others)
    backend, _ = find_backend(xp.array(arrays[0]))
    for primitive in getattr(backend, name), partial(getattr(Backend, name), backend):
        temporary = xp.array(arrays[0]) + 0
        result = primitive(temporary, *map(xp.array, arrays[1:]), *others)
        assert xp.owns(result)
        assert_close(result, expected)
        np.testing.assert_allclose(to_numpy(result), expected, rtol=3e-7, atol=2e-6)  # tells the GELUs apart


@pytest.mark.parametrize("name", BACKENDS)
def test_a_backend_by_name_places_arrays_and_refuses_a_missing_device(name):
    backend = backend_named(name)
    placed = backend.place(np.ones(2, np.float32), backend.find_device("cpu"))
    assert find_backend(placed)[0] is backend
    assert backend.is_readable(placed)
    with pytest.raises(ValueError, match="has no device 'cuda:99'"):
        backend.find_device("cuda:99")


def test_an_unknown_backend_is_refused():
    with pytest.raises(ValueError, match=r"'torch'.*got 'pytorch'"):
        backend_named("pytorch")
