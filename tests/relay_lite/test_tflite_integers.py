"""TFLite's int16 activations and int8 LSTM, against LiteRT's default kernels."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

from tests.relay_lite.support import TARGETS, assert_agree, run
from tests.relay_lite.test_tflite import run_tflite
from tests.relay_lite.tflite_writer import Tensor, layer, options, quantised, result, stored, write_model

DEFAULT = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
EVERY_INT16 = np.random.default_rng(0).permutation(np.arange(-32768, 32768)).astype(np.int16)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("scale", [2**-12, 2**-11, 1e-5, 3.3e-4, 1e-3])
@pytest.mark.parametrize(("name", "steps"), [("TANH", 1), ("LOGISTIC", 1), ("SOFTMAX", 0)])
def test_int16_activations(name, steps, scale, target, tmp_path):
    model, x = tmp_path / "model.tflite", Tensor(EVERY_INT16.reshape(-1, 32), "input", [scale])
    settings = options("Softmax", beta=0.8) if name == "SOFTMAX" else None
    inputs = write_model(model, [layer(name, [x], settings, result(np.int16, 2**-15))])
    assert_agree(run(model, inputs, target), run_tflite(model, inputs, DEFAULT), steps)


def write_lstm(path, *, coupled=False, projected=False, normed=False, time_major=False, weight_scale=0.004):
    cells, depth, batch, random = 8, 6, 2, np.random.default_rng(0)
    width = 5 if projected else cells

    def integers(shape, limit, dtype, scale):
        return Tensor(random.integers(-limit, limit, shape).astype(dtype), "constant", [scale])

    def gates(make):
        return [None if coupled else make(), make(), make(), make()]

    operands = [
        quantised(*([7, batch] if time_major else [batch, 7]), depth, scale=[0.02], zero_point=3),
        *gates(lambda: integers((cells, depth), 127, np.int8, weight_scale)),
        *gates(lambda: integers((cells, width), 127, np.int8, weight_scale)),
        *[None] * 3,
        *gates(lambda: integers(cells, 3000, np.int32, 2**-10 * 1e-4 if normed else 0.02 * weight_scale)),
        integers((width, cells), 127, np.int8, 0.003) if projected else None,
        None,
        Tensor(np.zeros((batch, width), np.int8), "variable", [0.008], -2),
        Tensor(np.zeros((batch, cells), np.int16), "variable", [2**-11]),
        *(gates(lambda: integers(cells, 12000, np.int16, 1e-4)) if normed else [None] * 4),
    ]

    def add_intermediates(model):
        graph = model.subgraphs[0]
        between = [result(np.int16, 2**-11)] * 4 + [result(np.int8, 0.008, -2)]
        graph.operators[0].intermediates = list(range(len(graph.tensors), len(graph.tensors) + 5))
        graph.tensors += [stored(tensor, f"between{index}", []) for index, tensor in enumerate(between)]

    settings = options(
        "UnidirectionalSequenceLSTM", fusedActivationFunction=4, cellClip=10.0, timeMajor=time_major
    )
    lstm = layer("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, settings, result(np.int8, 0.008, -2))
    return write_model(path, [lstm], edit=add_intermediates)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"time_major": True},
        {"coupled": True},
        {"projected": True},
        {"normed": True},
        {"weight_scale": 0.02},
    ],
    ids=str,
)
def test_int8_lstm(form, target, tmp_path):
    inputs = write_lstm(tmp_path / "model.tflite", **form)
    expected = run_tflite(tmp_path / "model.tflite", inputs, DEFAULT)
    assert np.ptp(np.int32(next(iter(expected.values())))) > 40
    assert_agree(run(tmp_path / "model.tflite", inputs, target), expected, 2)
