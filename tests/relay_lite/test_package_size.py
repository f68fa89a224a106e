"""A package holds each weight once, and no fold makes it much larger than its model."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tilewright as tw
from tests.relay_lite.support import assert_agree, floats, run_onnxruntime, tilewright
from tests.relay_lite.varying_support import model_of

MEGABYTE = 1 << 20


def save_model(nodes, inputs, constants, folder):
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape) for name, x in inputs.items()],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()],
    )
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]), folder / "m.onnx"
    )
    return folder / "m.onnx"


def growth(model, inputs, target, *flags):
    """How much larger the package is, once it has given ONNX Runtime's answer."""
    package = model.with_suffix(".twp")
    tilewright("compile", model, "--target", target, "-o", package, *flags)
    tilewright("run", package, "--input", save_inputs(inputs, model.parent), "-o", model.parent / "out.npz")
    assert_agree(dict(np.load(model.parent / "out.npz")), run_onnxruntime(model, inputs))
    return package.stat().st_size - model.stat().st_size


def save_inputs(inputs, folder):
    np.savez(folder / "in.npz", **inputs)
    return folder / "in.npz"


@pytest.mark.parametrize("target", ["cpu", "opencl", "adreno"])
def test_a_weight_that_is_used_200_times_is_stored_once(target, tmp_path):
    names = ["x", *map(str, range(199)), "y"]
    nodes = [helper.make_node("MatMul", [names[step], "w"], [names[step + 1]]) for step in range(200)]
    inputs, rotation = {"x": floats(2, 512)}, np.linalg.qr(floats(512, 512))[0]
    assert growth(save_model(nodes, inputs, {"w": rotation}, tmp_path), inputs, target) < MEGABYTE / 2


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_the_steps_of_a_recurrent_layer_share_weights_and_programs(target, tmp_path):
    nodes = [helper.make_node("LSTM", ["x", "w", "r"], ["y"], hidden_size=256)]
    inputs, weights = (
        {"x": floats(200, 1, 64)},
        {"w": floats(1, 1024, 64) / 8, "r": floats(1, 1024, 256) / 16},
    )
    model = save_model(nodes, inputs, weights, tmp_path)
    assert growth(model, inputs, target) < MEGABYTE
    sources = tilewright("inspect", model.with_suffix(".twp"), "--source")
    assert "scalar0" in sources


@pytest.mark.parametrize("opt_level", ["-O0", "-O3"])
def test_a_causal_mask_is_left_to_a_kernel(opt_level, tmp_path):
    lowest = numpy_helper.from_array(np.float32([-1e4]))
    nodes = [
        helper.make_node("ConstantOfShape", ["size"], ["full"], value=lowest),
        helper.make_node("Trilu", ["full", "one"], ["mask"]),
        helper.make_node("Add", ["x", "mask"], ["masked"]),
        helper.make_node("ReduceMax", ["masked", "axes"], ["y"]),
    ]
    inputs = {"x": floats(1, 3000)}
    constants = {"size": np.int64([3000, 3000]), "one": np.int64(1), "axes": np.int64([1])}
    assert growth(save_model(nodes, inputs, constants, tmp_path), inputs, "cpu", opt_level) < MEGABYTE


def test_many_small_folds_share_one_budget(tmp_path):
    nodes, constants = [], {}
    for index in range(40):
        constants[f"row{index}"], constants[f"column{index}"] = (
            floats(1, 500, seed=index),
            floats(500, 1, seed=index),
        )
        nodes.append(helper.make_node("Mul", [f"row{index}", f"column{index}"], [f"table{index}"]))
        nodes.append(
            helper.make_node("Max", [f"x{index}", f"table{index}"], ["y" if index == 39 else f"x{index + 1}"])
        )
    inputs = {"x0": floats(1, 500)}
    assert growth(save_model(nodes, inputs, constants, tmp_path), inputs, "cpu") < 16 * MEGABYTE


@pytest.mark.parametrize("target", ["cpu", "opencl", "adreno"])
def test_winograd_stores_the_filters_and_not_their_transforms(target, tmp_path):
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4)]
    inputs = {"x": floats(1, 128, 32, 32)}
    model = save_model(nodes, inputs, {"w": floats(128, 128, 3, 3)}, tmp_path)
    assert growth(model, inputs, target) < MEGABYTE / 4
    assert "winograd" in tilewright("inspect", model.with_suffix(".twp"))


def lookup(table):
    return [
        helper.make_node("ArgMax", ["x"], ["ids"], axis=1, keepdims=0),
        helper.make_node("Gather", [table, "ids"], ["rows"]),
    ]


@pytest.mark.parametrize("target", ["cpu", "opencl", "mali", "adreno"])
def test_tied_embeddings_are_stored_once(target, tmp_path):
    nodes = [*lookup("table"), helper.make_node("Gemm", ["rows", "table"], ["y"], transB=1)]
    inputs = {"x": floats(3, 4001)}
    model = save_model(nodes, inputs, {"table": floats(4001, 128)}, tmp_path)
    assert growth(model, inputs, target) < MEGABYTE / 4


def test_embeddings_take_half_the_room_in_half_precision(tmp_path):
    nodes = [*lookup("table"), helper.make_node("Tanh", ["rows"], ["y"])]
    model = save_model(nodes, {"x": floats(3, 4001)}, {"table": floats(4001, 128)}, tmp_path)
    tilewright("compile", model, "--target", "opencl", "--precision", "fp16", "-o", tmp_path / "m.twp")
    assert (tmp_path / "m.twp").stat().st_size < 0.52 * model.stat().st_size


def test_weights_that_run_plain_and_through_winograd_are_stored_once(tmp_path):
    weights, text = (
        floats(256, 256, 3, 3),
        "(float[1, 256, h, w] x) => (y) { y = Conv <pads = [1, 1, 1, 1]> (x, k) }",
    )
    package = tw.compile(tw.load(model_of(text, k=weights), shapes={"x": (1, 256, (1, 64), (1, 64))}), "cpu")
    assert {
        kernel.schedule.startswith("winograd") for kernel in package.kernels if "gemm" in kernel.schedule
    } == {True, False}
    package.save(tmp_path / "model.twp")
    assert (tmp_path / "model.twp").stat().st_size < 1.1 * weights.nbytes
