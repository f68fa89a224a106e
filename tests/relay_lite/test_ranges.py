"""One package for a range of sizes."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import tilewright as tw
from tests.relay_lite.support import assert_agree, floats, run_onnxruntime, slow
from tests.relay_lite.test_tflite import run_tflite
from tests.relay_lite.tflite_writer import ints, layer, options, real, result, weights, write_model
from tests.relay_lite.varying_support import TARGETS, assert_follows_onnx_runtime, model_of, on_reference

SUM = model_of("(float[b, n] x, float[b, n] z) => (float[b, n] y) { y = Add(x, z) }")
RANGES = {"x": ((1, 4), (2, 9))}


@pytest.mark.parametrize("target", TARGETS)
def test_a_network_takes_any_height_and_width(target):
    model = model_of(
        """(float[1, 3, h, w] x) => (y) {
            a = Conv <strides = [2, 2], auto_pad = "SAME_UPPER"> (x, first)
            b = Conv <pads = [1, 1, 1, 1], group = 8> (a, second)
            c = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (b)
            size = Shape(a)
            d = Resize <mode = "linear"> (c, , , size)
            y = Concat <axis = 1> (a, d)
        }""",
        first=floats(8, 3, 3, 3),
        second=floats(8, 1, 3, 3),
    )
    runs = [{"x": floats(1, 3, h, w)} for h, w in [(2, 2), (40, 40), (7, 33), (18, 3), (2, 2)]]
    assert_follows_onnx_runtime(model, {"x": (1, 3, (2, 40), (2, 40))}, runs, target)


def test_the_shape_arithmetic_of_exporters_follows_the_sizes():
    """Pads to a multiple of 7, in floats, as a windowed transformer does."""
    model = model_of(
        """(float[n, 4] x) => (y)
        <float seven = {7}, int64[1] zero = {0}, int64[2] rest = {7, -1}, int64[1] whole = {7}> {
            n = Shape <end = 1> (x)
            real = Cast <to = 1> (n)
            share = Div(real, seven)
            up = Ceil(share)
            windows = Cast <to = 7> (up)
            padded = Mul(windows, whole)
            more = Sub(padded, n)
            pads = Concat <axis = 0> (zero, zero, more, zero)
            p = Pad(x, pads)
            shape = Concat <axis = 0> (windows, rest)
            r = Reshape(p, shape)
            y = Softmax <axis = 1> (r)
        }"""
    )
    package = assert_follows_onnx_runtime(
        model, {"x": ((1, 30), 4)}, [{"x": floats(n, 4)} for n in range(1, 31)]
    )
    assert package.outputs == [("y", ((1, 5), 7, 4), "float32")]


@pytest.mark.parametrize("scale", [0.7, 1 / 3, 2.0])
def test_a_scale_gives_the_extent_that_single_precision_does(scale):
    model = model_of(
        '(float[1, 1, n] x) => (y) { y = Resize <mode = "linear"> (x, , s) }', s=np.float32([1, 1, scale])
    )
    assert_follows_onnx_runtime(model, {"x": (1, 1, (3, 50))}, [{"x": floats(1, 1, n)} for n in range(3, 51)])


def test_dimensions_with_no_name_are_found_to_be_shared():
    model = model_of(
        """(float[?, 6] x, float[?, 6] z) => (y) {
            n = Shape <end = 1> (z)
            s = Add(x, z)
            t = Concat <axis = 0> (n, rest)
            y = Reshape(s, t)
        }""",
        rest=np.int64([-1, 2]),
    )
    graph = tw.load(model, shapes={"*": ((1, 5), 6)})
    assert graph.outputs == [("y", ((1, 5), 3, 2), "float32")]


def test_a_tflite_model_takes_ranges(tmp_path):
    pooled, path = result(), tmp_path / "model.tflite"
    window = options("Conv2D", strideH=2, strideW=2)
    layers = [
        layer("CONV_2D", [real(1, 8, 8, 3), weights(4, 3, 3, 3), weights(4)], window, pooled),
        layer(
            "RESIZE_NEAREST_NEIGHBOR",
            [pooled, ints([5, 9])],
            options("ResizeNearestNeighbor", alignCorners=True),
        ),
    ]
    (name,) = write_model(path, layers)
    session = tw.Session(tw.compile(tw.load(path, shapes={name: ((1, 2), (1, 20), (1, 20), 3)}), "cpu"))
    for shape in (1, 1, 1, 3), (2, 20, 20, 3), (1, 7, 12, 3):
        assert_agree(session.run({name: floats(*shape)}), run_tflite(path, {name: floats(*shape)}))


def test_a_caffe_model_takes_ranges(tmp_path):
    (tmp_path / "net.prototxt").write_text(
        """input: "x" input_shape { dim: [1, 2, 8, 8] }
        layer { name: "y" type: "Pooling" bottom: "x" top: "y"
            pooling_param { pool: AVE kernel_size: 3 stride: 2 } }"""
    )
    session = tw.Session(
        tw.compile(tw.load(tmp_path / "net.prototxt", shapes={"x": (1, 2, (3, 12), 8)}), "cpu")
    )
    for height in range(3, 13):
        inputs = {"x": floats(1, 2, height, 8)}
        fixed = tw.compile(
            tw.load(tmp_path / "net.prototxt", inputs=inputs, shapes={"x": (1, 2, height, 8)}), "reference"
        )
        assert_agree(session.run(inputs), tw.Session(fixed).run(inputs))


def test_sizes_that_do_not_fit_are_refused_by_name():
    session = tw.Session(tw.compile(pickle.loads(pickle.dumps(tw.load(SUM, shapes=RANGES))), "cpu"))
    with pytest.raises(tw.InputError, match=r'"x" is float32\[2x10\], but axis 1 has the range 2\.\.9'):
        session.run({"x": floats(2, 10), "z": floats(2, 9)})
    with pytest.raises(tw.InputError, match=r'"z" has 4 along axis 1, and input "x" has 3.*"n".*2\.\.9'):
        session.run({"x": floats(2, 3), "z": floats(2, 4)})
    assert_agree(session.run({"x": floats(4, 9), "z": floats(4, 9)}), {"y": 2 * floats(4, 9)})


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"x": ((4, 1), 3)}, r"cannot have the range 4\.\.1"),
        ({"x": ((1, 4),)}, r"must be float32\[\{b\}x\{n\}\]"),
        ({"w": ((1, 4), 3)}, 'no input "w"'),
        ({"x": ((1, 10**5), (1, 10**5))}, "limit"),
    ],
)
def test_bad_ranges_are_refused(shapes, message):
    with pytest.raises(tw.InputError, match=message):
        tw.load(SUM, shapes=shapes)


def test_a_size_that_the_model_cannot_take_names_the_layer():
    model = model_of('(float[n] x) => (y) { ["pairs"] y = Reshape(x, s) }', s=np.int64([-1, 2]))
    session = tw.Session(tw.compile(tw.load(model, shapes={"x": ((2, 9),)}), "cpu"))
    with pytest.raises(tw.InputError, match=r'Reshape "pairs".* 5 and 4'):
        session.run({"x": floats(5)})


def test_bound_arrays_may_have_any_size_in_the_range():
    session = tw.Session(tw.compile(tw.load(SUM, shapes=RANGES), "cpu"))
    room = np.zeros(36, np.float32)
    session.bind("y", room)
    for shape in (4, 9), (1, 2):
        session.bind("x", floats(*shape))
        session.run({"z": floats(*shape)})
        np.testing.assert_array_equal(room[: np.prod(shape)].reshape(shape), 2 * floats(*shape))


@pytest.mark.parametrize("target", TARGETS)
def test_what_follows_a_bound_runs_as_kernels(target):
    model = model_of(
        """(float[8, 4] x, bool[8] keep) => (y) {
            kept = Compress <axis = 0> (x, keep)
            y = MatMul(kept, w)
        }""",
        w=floats(4, 5),
    )
    unbounded = tw.compile(tw.load(model), target)
    assert target == "reference" or 'the tensor "kept"' in unbounded.kernels[-1].reason
    package = tw.compile(tw.load(model, shapes={"kept": ((0, 6), 4)}), target)
    assert target == "reference" or ["MatMul"] not in on_reference(package)
    session = tw.Session(package)
    for count in 6, 0, 3:
        inputs = {"x": floats(8, 4), "keep": np.arange(8) < count}
        assert_agree(session.run(inputs), run_onnxruntime(model, inputs))
    with pytest.raises(tw.InputError, match=r'"kept".*0\.\.6'):
        session.run({"x": floats(8, 4), "keep": np.arange(8) < 7})


def test_check_tries_the_ends_and_odd_sizes():
    report = tw.check(tw.load(SUM, shapes={"x": ((1, 4), (2, 100))}), "cpu")
    assert report.passed
    assert sorted(run.split(",")[0] for run in report.runs) == ['"x" 1x2', '"x" 3x23', '"x" 3x5', '"x" 4x100']


@slow
def test_one_minilm_package_is_right_at_every_length(tmp_path):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    runs = []
    for batch, length in [
        (8, 512),
        *((1 + (n * 5) % 8 if n <= 128 or n % 16 == 0 else 1, n) for n in range(1, 513)),
    ]:
        ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
        mask = np.int64(np.arange(length) <= np.linspace(length, 0, batch)[:, None])
        runs.append({"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2})
    assert_follows_onnx_runtime(model, {"input_ids": ((1, 8), (1, 512))}, runs).save(tmp_path / "package")
    assert (tmp_path / "package").stat().st_size <= 1.05 * Path(model).stat().st_size


@slow
def test_piper_has_no_convolution_on_the_reference():
    model = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    package = tw.compile(
        tw.load(model, shapes={"input": (1, (1, 300)), "/Range_output_0": ((1, 1000),)}), "cpu"
    )
    assert not any("Conv" in name for names in on_reference(package) for name in names)
    session = tw.Session(package)
    for length in 1, 2, 37, 300:
        phonemes = np.random.default_rng(length).integers(14, 60, (1, length)) * (np.arange(length) % 2)
        inputs = {"input": phonemes, "input_lengths": np.int64([length]), "scales": np.float32([0, 1, 0])}
        assert_agree(session.run(inputs), run_onnxruntime(model, inputs), error=1e-3)


def test_a_constant_that_is_too_costly_to_fold_still_has_its_shape():
    model = model_of(
        """(float[n, 16] x) => (y) {
            a = Expand(column, tall) b = Expand(row, wide) p = MatMul(a, b) r = Reshape(p, open)
            m = ReduceMax <keepdims = 0> (r, first) y = Mul(x, m)
        }""",
        column=floats(512, 1),
        row=floats(1, 1024),
        tall=np.array([512, 600]),
        wide=np.array([600, 1024]),
        open=np.array([-1, 16]),
        first=np.array([0]),
    )
    assert_follows_onnx_runtime(model, {"x": ((1, 5), 16)}, [{"x": floats(3, 16)}])


def test_depth_to_space_and_back_take_a_range_of_channels():
    model = model_of(
        """(float[1, c, 2, 3] x) => (y, z) {
            y = DepthToSpace <blocksize = 2> (x) z = SpaceToDepth <blocksize = 2> (y)
        }"""
    )
    runs = [{"x": floats(1, channels, 2, 3)} for channels in (4, 12)]
    package = assert_follows_onnx_runtime(model, {"x": (1, (4, 12), 2, 3)}, runs)
    with pytest.raises(tw.InputError, match="DepthToSpace"):
        tw.Session(package).run({"x": floats(1, 6, 2, 3)})
