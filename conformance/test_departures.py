"""Each departure shows the host's value and ours."""

import pytest
import torch

import lossmith.torch
from conformance.departures import ARBITRARY, DEPARTURES
from conformance.frameworks import assert_close


def namespaces(host):
    if host == "torch":
        return torch.nn.functional, lossmith.torch.functional
    import keras

    from lossmith.keras import losses

    return keras.losses, losses


@pytest.mark.filterwarnings("ignore:Using a target size", "ignore:overflow encountered in cast")
@pytest.mark.parametrize(
    "row",
    [
        pytest.param(row, id=row.example, marks=[pytest.mark.keras_reference] * (row.host == "keras"))
        for row in DEPARTURES
    ],
)
def test_both_values(row):
    for namespace, expected in zip(namespaces(row.host), (row.theirs, row.ours), strict=True):
        if row.needs and namespace is torch.nn.functional and not hasattr(namespace, row.needs):
            continue
        if isinstance(expected, type):
            with pytest.raises(expected):
                row.call(namespace)
        elif expected is not ARBITRARY:
            assert_close(row.call(namespace), expected)
