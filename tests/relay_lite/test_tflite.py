"""One-operator TFLite models, against TFLite's reference kernels."""

import struct

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

from bench import tflite
from bench.limits import cap_memory
from tests.relay_lite.support import TARGETS, RefusedError, assert_agree, floats, run, tilewright
from tests.relay_lite.tflite_cases import IMAGE, LAYERS, REQUANTISED, window
from tests.relay_lite.tflite_writer import (
    Tensor,
    ints,
    layer,
    options,
    real,
    result,
    sparse,
    weights,
    write_loop,
    write_model,
)


def run_tflite(path, inputs, kernels=OpResolverType.BUILTIN_REF):
    return tflite.run(Interpreter(str(path), experimental_op_resolver_type=kernels), inputs)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("case", "steps"),
    [*((case, 0) for case in LAYERS), *((case, 1) for case in REQUANTISED)],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_operator(case, steps, target, tmp_path):
    inputs = write_model(tmp_path / "model.tflite", [case])
    # The reference kernel of this one leaves out the window's last channel; TFLite's default kernel does not.
    kernels = (
        OpResolverType.BUILTIN if case[0] == "LOCAL_RESPONSE_NORMALIZATION" else OpResolverType.BUILTIN_REF
    )
    expected = run_tflite(tmp_path / "model.tflite", inputs, kernels)
    assert_agree(run(tmp_path / "model.tflite", inputs, target), expected, steps)


def spectrogram(ending):
    spectrum, rows = result(np.complex64), result(np.complex64)
    return [
        layer("RFFT2D", [real(3, 2, 12), ints([4, 16])], None, spectrum),
        layer("RESHAPE", [spectrum, ints([-1, 9])], None, rows),
        layer(ending, [rows]),
    ]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("ending", ["COMPLEX_ABS", "REAL", "IMAG"])
def test_spectrogram(ending, target, tmp_path):
    inputs = write_model(tmp_path / "model.tflite", spectrogram(ending))
    assert_agree(
        run(tmp_path / "model.tflite", inputs, target), run_tflite(tmp_path / "model.tflite", inputs)
    )


def unpooling():
    settings = struct.pack("<10i", 1, 2, 2, 2, 2, 0, 0, 0, 0, 0)
    maxima, indices = result(), result()
    return [
        layer("MaxPoolingWithArgmax2D", [real(1, 4, 6, 3)], settings, maxima, indices),
        layer("MaxUnpooling2D", [maxima, indices], settings),
    ]


@pytest.mark.parametrize("target", TARGETS)
def test_mediapipes_unpooling_puts_each_maximum_back(target, tmp_path):
    x, inputs = real(1, 4, 6, 3), write_model(tmp_path / "model.tflite", unpooling())
    blocks = x.array.reshape(1, 2, 2, 3, 2, 3)
    expected = np.where(blocks == blocks.max(axis=(2, 4), keepdims=True), blocks, 0).reshape(x.array.shape)
    assert_agree(run(tmp_path / "model.tflite", inputs, target), {"t:3": expected})


def warps():
    # The first two landmarks point down, so the crop is turned by a quarter.
    landmarks = Tensor(np.float32([[[2, 1, 0], [2, 5, 0], [5, 1, 0], [5, 5, 9]]]))
    size = {"output_width": 4, "output_height": 3}
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.TypedVectorFromElements("subset_idxs", [0, 1, 2, 3])
        for key, value in {
            "left_rotation_idx": 0,
            "right_rotation_idx": 1,
            "target_rotation_radians": 0.0,
            "scale_x": 1.0,
            "scale_y": 1.0,
            **size,
        }.items():
            builder.Key(key)
            builder.Add(value)
    matrix = result()
    return [
        layer("Landmarks2TransformMatrix", [landmarks], bytes(builder.Finish()), matrix),
        layer("TransformLandmarks", [Tensor(np.float32([[[0, 0, 7], [4, 3, 8]]])), matrix], b""),
        layer("TransformTensorBilinear", [IMAGE, matrix], bytes(flexbuffers.Dumps(size))),
    ]


@pytest.mark.parametrize("target", TARGETS)
def test_mediapipes_warps_crop_the_box_around_landmarks(target, tmp_path):
    inputs = write_model(tmp_path / "model.tflite", warps())
    expected = {
        "t:3": np.float32([[[5, 1, 7], [2, 5, 8]]]),
        "t:5": np.rot90(IMAGE.array[:, 1:5, 2:5], axes=(1, 2)),
    }
    assert_agree(run(tmp_path / "model.tflite", inputs, target, "--outputs", "t:3,t:5"), expected)


def test_an_input_may_be_resized(tmp_path):
    path = tmp_path / "model.tflite"
    write_model(path, [layer("CONV_2D", [IMAGE, weights(6, 3, 2, 4), weights(6)], window("Conv2D"))])
    inputs = {"t:0": floats(2, 11, 5, 4)}
    assert_agree(run(path, inputs), run_tflite(path, inputs))
    with pytest.raises(RefusedError, match="the model's own file expects 1x7x8x4"):
        run(path, {"t:0": floats(1, 7, 8, 3)})


def test_unsupported_operators_are_listed_together(tmp_path):
    middle = result()
    inputs = write_model(
        tmp_path / "model.tflite",
        [layer("MATRIX_DIAG", [IMAGE], None, middle), layer("FlexErf", [middle], b"")],
    )
    with pytest.raises(RefusedError, match=r'(?s)FlexErf: "t:2".*MATRIX_DIAG: "t:1"'):
        run(tmp_path / "model.tflite", inputs)


def sparse_sum():
    dense = result()
    return [
        layer("DENSIFY", [sparse([0, 1, 3], [1, 0, 2])], None, dense),
        layer("ADD", [real(2, 6), dense], options("Add")),
    ]


def test_sparse_weights(tmp_path):
    path = tmp_path / "model.tflite"
    inputs = write_model(path, sparse_sum())
    assert_agree(run(path, inputs), run_tflite(path, inputs))


def test_a_loop_is_unrolled_up_to_a_limit(tmp_path):
    path = tmp_path / "model.tflite"
    assert_agree(run(path, write_loop(path, 3)), {"t:1": np.int32([3])})
    with pytest.raises(RefusedError, match="past the limit of 4096 trips"):
        run(path, write_loop(path, 2**31 - 1))


def test_the_trips_of_a_loop_share_its_weights(tmp_path):
    def carry_two(model):
        _, condition, body = model.subgraphs
        body.outputs = [operator.outputs[0] for operator in body.operators]
        condition.inputs.append(len(condition.tensors))
        condition.tensors.append(condition.tensors[0])

    path, table = tmp_path / "model.tflite", ints(np.arange(2, 250_000))
    loop = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    inputs = write_model(
        path,
        [layer("WHILE", [ints([0]), ints([5], "input")], loop, result(np.int32), result(np.int32))],
        [layer("LESS", [ints([0], "input"), ints([2000])], None, result(bool))],
        [
            layer("ADD", [ints([0], "input"), ints([1])], options("Add"), result(np.int32)),
            layer("GATHER", [table, ints([0], "input")], options("Gather"), result(np.int32)),
        ],
        edit=carry_two,
    )
    np.savez(tmp_path / "in.npz", **inputs)
    files = ["--input", tmp_path / "in.npz", "--output", tmp_path / "out.npz"]
    # A megabyte for each trip would pass the cap.
    tilewright("run", path, "--target", "reference", *files, preexec_fn=cap_memory)
    assert np.load(tmp_path / "out.npz")["t:3"] == [4005]


def test_a_layers_own_quantisation_is_refused(tmp_path):
    path, settings = tmp_path / "model.tflite", options("FullyConnected", quantSpec=[1])
    inputs = write_model(path, [layer("FULLY_CONNECTED", [real(2, 3), weights(4, 3)], settings)])
    with pytest.raises(RefusedError, match="quantisation of the operator's own"):
        run(path, inputs)


def one(**fields):
    return Tensor(floats(2), "constant", fields=fields)


@pytest.mark.parametrize(
    ("operand", "message"),
    [
        (one(shape=[1000, 1000]), "needs 4000000 bytes, but the file holds 8"),
        (one(shape=[-2]), "negative extent"),
        (one(shape=[2**31 - 1] * 3), "past the limit"),
        (one(buffer=99), "no buffer 99"),
        (one(buffer=0), "read before anything writes it"),
        (sparse([0, 1, 2], [1, 3]), "sparse layout is damaged"),
        (sparse([0, 1, 9], [1, 2]), "sparse layout is damaged"),
        (sparse([0, 1, 2], [1, 2], (2**29, 2)), "sparse layout is damaged"),
        (sparse([0, 1, 2], [1, 2], (2, 2**29)), "past the limit of 512 MiB"),
    ],
)
def test_a_bad_tensor_is_refused(operand, message, tmp_path):
    write_model(tmp_path / "model.tflite", [layer("ABS", [operand])])
    with pytest.raises(RefusedError, match=message):
        tilewright("inspect", tmp_path / "model.tflite", "--target", "reference", preexec_fn=cap_memory)


@pytest.mark.parametrize(
    ("inputs", "message"), [([1], "read before anything writes it"), ([7], "no tensor 7")]
)
def test_a_cycle_or_a_dangling_index_is_refused(inputs, message, tmp_path):
    path = tmp_path / "model.tflite"
    given = write_model(
        path,
        [layer("ABS", [IMAGE])],
        edit=lambda model: vars(model.subgraphs[0].operators[0]).update(inputs=inputs),
    )
    with pytest.raises(RefusedError, match=message):
        run(path, given)
