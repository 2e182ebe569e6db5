"""The drop-ins on any Keras backend and device, against the recorded tf.keras.losses."""

import json

import keras
import pytest

import lossmith.keras
from conformance.frameworks import FRAMEWORKS, assert_close
from conformance.recorded_keras import CASES, FILE, answers

RECORDED = json.loads(FILE.read_text())


@pytest.mark.parametrize(
    "module",
    [lossmith.keras.losses, pytest.param(keras.losses, marks=pytest.mark.keras_reference)],
    ids=["ours", "live"],
)
@pytest.mark.parametrize("name", CASES)
def test_the_recording(device, name, module):
    """The live run shows that the recording is still true."""
    host, recorded = FRAMEWORKS[keras.backend.backend()](device), RECORDED[name]
    for key, found in answers(host, module, CASES[name], *recorded["inputs"]).items():
        assert_close(found, recorded["answers"][key])
