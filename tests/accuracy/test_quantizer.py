"""--quantize: what it saves, what it keeps, and what it refuses."""

import json

import numpy as np
import pytest

import tilewright as tw
from tests.cli.support import as_json, tilewright
from tests.relay_lite.quantized_cases import Model
from tests.relay_lite.support import floats, run_onnxruntime, slow


def residual_network():
    m = Model()

    def conv(x, inputs, outputs, size=3, **attributes):
        weights = floats(outputs, inputs, size, size, seed=len(m.nodes)) / np.float32(size * inputs**0.5)
        return m.node("Conv", x, weights, floats(outputs) / 10, pads=[size // 2] * 4, **attributes)

    stem = m.node(
        "MaxPool",
        m.node("Relu", conv(m.input(floats(1, 3, 24, 24)), 3, 64)),
        kernel_shape=[2, 2],
        strides=[2, 2],
    )
    block = m.node("Relu", m.node("Add", conv(m.node("Relu", conv(stem, 64, 64)), 64, 64), stem))
    spread = m.node("Clip", conv(block, 1, 64, group=64), np.float32(0), np.float32(6))
    joined = conv(m.node("Concat", spread, block, axis=1), 128, 256, 1)
    m.output(
        "Gemm",
        m.node("Flatten", m.node("GlobalAveragePool", joined)),
        floats(100, 256) / 16,
        floats(100),
        transB=1,
    )
    return m


def language_model():
    """Its last product has the embeddings' weights."""
    m = Model()
    table = m.constant(floats(2000, 128) / 8)
    x = m.node("Gather", table, m.input(np.int64([[5, 1999, 0, 77, 300]])))
    for layer in range(2):
        inner = m.node("Tanh", m.node("MatMul", x, floats(128, 1024, seed=layer) / 11))
        x = m.node("Add", x, m.node("MatMul", inner, floats(1024, 128, seed=layer) / 64))
    m.output("MatMul", x, m.node("Transpose", table))
    return m


def with_outlier():
    """The second layer reads a channel that is a thousand times the others, and ignores it."""
    m = Model()
    first, second = floats(32, 64) / 6, floats(64, 64) / 8
    first[:, 0] *= 1000
    second[0] = 0
    hidden = m.node("MatMul", m.node("MatMul", m.input(floats(8, 32)), first), second)
    m.output("MatMul", m.node("Tanh", hidden), floats(64, 16) / 8)
    return m


def error_of(package, model, inputs):
    (actual,) = tw.Session(package).run(inputs).values()
    (expected,) = run_onnxruntime(model.serialized(), inputs).values()
    return np.abs(actual - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize(
    ("make", "mode", "share", "most_error"),
    [
        (residual_network, "int8", 0.27, 0.03),
        (residual_network, "w8", 0.27, 0.02),
        (residual_network, "w4", 0.16, 0.2),
        (language_model, "int8", 0.27, 0.05),
        (language_model, "w8", 0.27, 0.02),
        (language_model, "w4", 0.19, 0.2),
        (language_model, "w4a8", 0.19, 0.2),
    ],
)
def test_the_report_is_what_the_package_does(make, mode, share, most_error, tmp_path):
    model = make()
    graph = tw.load(model.serialized())
    package = tw.compile(graph, "cpu", quantize=mode, samples=[model.inputs])
    report = package.quantization
    assert (report["mode"], report["kept_layers"]) == (mode, [])
    assert error_of(package, model, model.inputs) == pytest.approx(report["error"], rel=0.1)
    assert 0 < report["error"] < most_error
    assert report["bytes_after"] < share * len(model.serialized())
    package.save(tmp_path / "m.twp")
    assert stored_weight_bytes(tmp_path / "m.twp") < 1.1 * report["bytes_after"]


def stored_weight_bytes(path):
    """All but the description and the native code."""
    contents = path.read_bytes()
    text = int.from_bytes(contents[24:32], "little")
    code = contents.index(b"\x7fELF", 32 + text)
    sections = int.from_bytes(contents[code + 40 : code + 48], "little")
    return len(contents) - text - sections - 64 * contents[code + 60]


@pytest.mark.parametrize(
    ("target", "precision"), [("cpu", "fp32"), ("mali", "fp16"), pytest.param("adreno", "fp32", marks=slow)]
)
@pytest.mark.parametrize(("make", "mode"), [(residual_network, "int8"), (language_model, "w4")])
def test_check_judges_the_kernels_against_the_quantised_graph(make, mode, target, precision):
    model = make()
    report = tw.check(
        tw.load(model.serialized()), target, inputs=model.inputs, quantize=mode, precision=precision
    )
    assert report.problems == []
    assert report.quantization["error"] > 1e-3


def test_only_the_layer_that_needs_it_stays_in_floats():
    model = with_outlier()
    samples = [{"x0": floats(8, 32, seed=seed)} for seed in range(4)]
    package = tw.compile(tw.load(model.serialized()), "cpu", quantize="int8", samples=samples, tolerance=0.08)
    assert package.quantization["kept_layers"] == ["MatMul1_0"]
    assert max(error_of(package, model, sample) for sample in samples) <= 0.08


def test_the_weights_of_a_recurrent_layer_are_quantised():
    m = Model()
    states = m.node(
        "LSTM", m.input(floats(40, 1, 32)), floats(1, 512, 32) / 6, floats(1, 512, 128) / 11, hidden_size=128
    )
    m.output("MatMul", states, np.sign(floats(128, 8)))
    graph = tw.load(m.serialized())
    report = tw.compile(graph, "cpu", quantize="w8", samples=[m.inputs]).quantization
    assert report["bytes_after"] < 0.3 * report["bytes_before"]
    tighter = tw.compile(graph, "cpu", quantize="w8", samples=[m.inputs], tolerance=report["error"] / 2)
    assert tighter.quantization["kept_layers"] == ["LSTM0_0"]
    assert error_of(tighter, m, m.inputs) <= report["error"] / 2


def test_ranges_and_states_outlast_quantising():
    m = Model()
    x, total = m.input(floats(3, 64)), m.input(floats(3, 64))
    m.output("Add", total, m.node("MatMul", x, floats(64, 64) / 8))
    m.output("MatMul", m.outputs[0], floats(64, 32) / 8)
    ranged = tw.load(m.serialized(free_axis=0), shapes={x: ((1, 9), 64)})
    assert tw.check(ranged, "cpu", inputs=m.inputs, quantize="int8").problems == []
    session = tw.Session(
        tw.compile(tw.load(m.serialized(), state={total: m.outputs[0]}), "cpu", quantize="w8")
    )
    first, second = (session.run({x: m.inputs[x]})[m.outputs[1]] for _ in range(2))
    np.testing.assert_allclose(second, 2 * first, rtol=1e-4, atol=1e-5)


@pytest.fixture
def files(tmp_path):
    model = with_outlier()
    (tmp_path / "m.onnx").write_bytes(model.serialized())
    x = model.inputs["x0"]
    for name, array in {"good": x, "short": x[:, :5], "nan": np.where(x > 2, np.nan, x)}.items():
        np.savez(tmp_path / f"{name}.npz", x0=array)
    return tmp_path


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], ["needs typical inputs", "--sample"]),
        (["--sample", "good.npz", "--sample", "short.npz"], ["sample 2", "8x5", "--sample"]),
        (["--sample", "nan.npz"], ["NaN", '"x0"', "--sample"]),
        (["--sample", "good.npz", "--tolerance", "1e-5"], ["cannot keep within", "Raise --tolerance"]),
    ],
)
def test_bad_input_is_refused_with_what_to_do(files, flags, words):
    command = ["compile", "m.onnx", "--target", "cpu", "--quantize", "int8", "-o", "m.twp"]
    message = tilewright(*command, *flags, status=2, cwd=files).stderr
    assert [word for word in words if word not in message] == [], message
    assert not (files / "m.twp").exists()


def test_every_command_takes_the_flag(files):
    model = ["m.onnx", "--target", "cpu", "--quantize", "int8", "--input", "good.npz", "--db", "records.db"]
    done = tilewright("compile", *model, "-o", "m.twp", "--json", cwd=files)
    assert "kept in floats: MatMul1_0" in done.stderr
    report = json.loads(done.stdout)["quantization"]
    assert as_json("check", *model, cwd=files)["targets"][0]["quantization"] == report
    assert as_json("inspect", *model, cwd=files)["kernels"][1]["schedule"] == "bytes.gemm"
    assert as_json("tune", *model, "--trials", "6", cwd=files)["rejected"] == 0
    tilewright("run", *model, "--output", "direct.npz", cwd=files)
    tilewright("run", "m.twp", "--input", "good.npz", "--output", "saved.npz", cwd=files)
    np.testing.assert_allclose(
        *(np.load(files / name)["MatMul3_0"] for name in ("direct.npz", "saved.npz")), atol=0.02
    )
    assert "already compiled" in tilewright("bench", "m.twp", "--quantize", "w8", status=2, cwd=files).stderr
