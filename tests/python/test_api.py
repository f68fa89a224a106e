import gc
import importlib.util
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest
from onnx import helper

import tilewright as tw
from tilewright import onnx_backend, ops

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.standard_normal((64, 48), dtype=np.float32)
X = RANDOM.standard_normal((32, 64), dtype=np.float32)
EXPECTED = np.maximum(1 - X @ WEIGHTS, 0)


def dense_layer():
    builder = tw.GraphBuilder()
    builder.output("y", ops.relu(1 - builder.input("x", X.shape) @ builder.constant(WEIGHTS)))
    return builder.finish()


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max(), strict=True)


@pytest.fixture(scope="module")
def package():
    return tw.compile(dense_layer(), "cpu", threads=1)


class OnlyDLPack:
    def __dlpack__(self, **keywords):
        return X.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return X.__dlpack_device__()


@pytest.mark.parametrize(
    "x", [X, np.asfortranarray(X), X.astype(">f4"), np.repeat(X, 2, 1)[:, ::2], OnlyDLPack()]
)
def test_runs_on_any_kind_of_array(package, x):
    assert_close(tw.Session(package).run({"x": x})["y"], EXPECTED)


def test_outputs_outlive_later_runs_and_the_session(package):
    session = tw.Session(package)
    first = session.run({"x": X})["y"]
    session.run({"x": -X})
    del session
    gc.collect()
    assert_close(first, EXPECTED)


def test_bound_arrays_are_used_in_place(package):
    session, x, y = tw.Session(package), np.zeros_like(X), np.zeros_like(EXPECTED)
    session.bind("x", x)
    session.bind("y", y)
    x[:] = X
    del x
    session.run()
    assert_close(y, EXPECTED)
    with pytest.raises(tw.InputError, match=r"float32\[32x48\], got int32"):
        session.bind("y", y.view(np.int32))
    with pytest.raises(tw.InputError, match="C-contiguous"):
        session.bind("y", y.T)


def test_a_package_describes_itself_and_survives_saving(package, tmp_path):
    assert package.inputs == [("x", (32, 64), "float32")]
    assert {kernel.target for kernel in package.kernels} == {"cpu"}
    package.save(tmp_path / "m.twp")
    assert_close(tw.Session(tw.Package.load(tmp_path / "m.twp")).run({"x": X})["y"], EXPECTED)


def test_check_passes_and_notices_wrong_expectations():
    assert tw.check(dense_layer(), "opencl", inputs={"x": X}, expected={"y": EXPECTED}).errors["y"] < 1e-4
    report = tw.check(dense_layer(), "reference", inputs={"x": X}, expected={"y": EXPECTED + 1})
    assert not report
    assert '"y"' in report.problems[0]


def test_errors_are_exceptions(package, tmp_path):
    with pytest.raises(tw.InputError, match=r"missing\.onnx"):
        tw.load(tmp_path / "missing.onnx")
    with pytest.raises(ValueError, match="abacus"):
        tw.compile(dense_layer(), "abacus")
    with pytest.raises(tw.Error, match="float64"):
        tw.Session(package).run({"x": X.astype(np.float64)})
    with pytest.raises(tw.InputError, match='"x": complex64 is not supported'):
        tw.Session(package).run({"x": X.astype(np.complex64)})
    with pytest.raises(TypeError, match="opt_levle"):
        tw.compile(dense_layer(), "cpu", opt_levle=2)
    with pytest.raises(tw.InputError, match="different graph builders"):
        tw.GraphBuilder().input("a", [1]) + tw.GraphBuilder().input("b", [1])


def test_builder_layers_mean_what_numpy_does():
    image = RANDOM.standard_normal((1, 3, 4, 4), dtype=np.float32)
    weights = RANDOM.standard_normal((2, 3, 1, 1), dtype=np.float32)
    builder = tw.GraphBuilder()
    x = ops.max_pool(
        ops.conv(builder.input("x", image.shape), builder.constant(weights)), [2, 2], strides=[2, 2]
    )
    x = ops.concat([ops.where(x > 0, x, 0.5), 2 / (1 + x**2)], axis=1)
    builder.output("y", ops.softmax(ops.mean(ops.transpose(x, [0, 2, 3, 1]), [1, 2])))

    pooled = np.einsum("nchw,mc->nmhw", image, weights[..., 0, 0]).reshape(1, 2, 2, 2, 2, 2).max((3, 5))
    odds = np.exp(np.concatenate([np.where(pooled > 0, pooled, 0.5), 2 / (1 + pooled**2)], 1).mean((2, 3)))
    session = tw.Session(tw.compile(builder.finish(), "reference"))
    assert_close(session.run({"x": image})["y"], odds / odds.sum())


def test_tuning_leaves_records_that_compile_uses(tmp_path):
    db = tmp_path / "r.db"
    result = tw.tune(dense_layer(), "cpu", budget="5m", trials=4, db=db)
    assert result.trials == sum(kernel.trials for kernel in result.kernels) == 4
    assert any(kernel.tuned for kernel in tw.compile(dense_layer(), "cpu", db=db).kernels)
    tw.Records(db).export(tmp_path / "r.jsonl")
    assert tw.Records(tmp_path / "copy.db").merge(tmp_path / "r.jsonl") == len(tw.Records(db).list())


def test_ctrl_c_stops_tuning_while_other_threads_run(tmp_path):
    records, done = tw.Records(tmp_path / "r.db"), threading.Event()

    def interrupt_after_the_first_trial():
        while not done.wait(0.1):
            if records.list():
                return os.kill(os.getpid(), signal.SIGINT)

    watcher = threading.Thread(target=interrupt_after_the_first_trial)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    watcher.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            tw.tune(dense_layer(), "cpu", budget=300, trial_timeout=120, db=records.path)
    finally:
        done.set()
        watcher.join()
        signal.signal(signal.SIGINT, previous)
    assert {record["status"] for record in records.list()} == {"ok"}


def test_the_onnx_backend_compiles_again_when_a_shape_or_a_shape_input_changes():
    graph = helper.make_graph(
        [helper.make_node("Reshape", ["x", "shape"], ["y"])],
        "reshape",
        [
            helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n"]),
            helper.make_tensor_value_info("shape", onnx.TensorProto.INT64, [2]),
        ],
        [helper.make_empty_tensor_value_info("y")],
    )
    prepared = onnx_backend.prepare(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]))
    for shape in [(2, 3), (3, 2), (4, 2)]:
        x = X.ravel()[: np.prod(shape)]
        assert_close(prepared.run([x, np.array(shape)])["y"], x.reshape(shape))
    assert_close(onnx_backend.run_node(helper.make_node("Neg", ["a"], ["b"]), [X])[0], -X)


def import_orders():
    """Each package first and last, and each pair both ways round."""
    names = ["tilewright", "onnx", "onnxruntime"] + (["torch"] if importlib.util.find_spec("torch") else [])
    rotations = [names[start:] + names[:start] for start in range(len(names))]
    return [", ".join(order[::step]) for order in rotations for step in (1, -1)]


@pytest.mark.parametrize("order", import_orders())
def test_imports_beside_other_users_of_protobuf(order):
    code = f"""import {order}
model = onnx.load("tests/fixtures/version1/model.onnx").SerializeToString()
assert tilewright.load(model).outputs[0][0] == onnxruntime.InferenceSession(model).get_outputs()[0].name
"""
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": ":".join(sys.path)}, check=True
    )


def test_a_graph_survives_pickling():
    session = tw.Session(tw.compile(pickle.loads(pickle.dumps(dense_layer())), "reference"))
    assert_close(session.run({"x": X})["y"], EXPECTED)


@pytest.mark.parametrize("scripted", [False, True])
def test_from_torch(scripted):
    torch = pytest.importorskip("torch", reason="torch is optional, and too large for the default install")
    if scripted and not hasattr(torch.jit, "script"):
        pytest.skip("this version of torch no longer makes TorchScript")
    layers = torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.Dropout(), torch.nn.GELU()
    module, image = torch.nn.Sequential(*layers), torch.randn(1, 3, 8, 8)
    source = torch.jit.script(module) if scripted else module
    graph = tw.from_torch(source, image, input_names=["x"], output_names=["y"])
    assert source.training
    outputs = tw.Session(tw.compile(graph, "cpu")).run({"x": image})
    assert_close(outputs["y"], module.eval()(image).detach().numpy())


def test_from_torch_with_ranges_and_state():
    torch = pytest.importorskip("torch", reason="torch is optional, and too large for the default install")

    class Mean(torch.nn.Module):
        def forward(self, x, past):
            present = torch.cat([past, x], 1)
            return present.mean(1), present

    graph = tw.from_torch(
        Mean(),
        {"x": torch.zeros(1, 2, 4), "past": torch.zeros(1, 3, 4)},
        output_names=["y", "present"],
        shapes={"x": (1, (1, 8), 4), "past": (1, (0, 16), 4)},
        state={"past": "present"},
    )
    session, whole = tw.Session(tw.compile(graph, "cpu")), torch.randn(1, 6, 4).numpy()
    for start, end in (0, 5), (5, 6):
        assert_close(session.run({"x": whole[:, start:end]})["y"], whole[:, :end].mean(1))


@pytest.mark.parametrize("scripted", [False, True])
def test_from_torch_with_a_dict_of_inputs(scripted):
    torch = pytest.importorskip("torch", reason="torch is optional, and too large for the default install")
    if scripted and not hasattr(torch.jit, "trace"):
        pytest.skip("this version of torch no longer makes TorchScript")

    class Difference(torch.nn.Module):
        def forward(self, first, second):
            return first - 2 * second

    inputs = {"second": torch.randn(3, 4), "first": torch.randn(3, 4)}
    module = torch.jit.trace(Difference(), example_kwarg_inputs=inputs) if scripted else Difference()
    outputs = tw.Session(tw.compile(tw.from_torch(module, inputs, output_names=["y"]), "cpu")).run(inputs)
    assert_close(outputs["y"], Difference()(**inputs).numpy())
