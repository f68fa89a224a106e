"""What ONNX's own tests leave out, against ONNX Runtime, and the importer's refusals."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

from bench.limits import cap_memory
from tests.relay_lite.support import (
    TARGETS,
    RefusedError,
    assert_agree,
    floats,
    kernels,
    run,
    run_onnxruntime,
    slow,
    tilewright,
    with_inputs,
)


def save(folder, text, opset=18, **constants):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]> graph {text}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def longs(*values):
    return np.array(values, np.int64)


X = floats(5, 4)
CONTROL_FLOW = {
    "branches of one shape": """(float[5,4] x) => (y) {
        total = ReduceSum<keepdims=0>(x)  zero = Constant<value_float=0.0>()  positive = Greater(total, zero)
        y = If(positive) <then_branch = a () => (r) { r = Exp(x) },
                          else_branch = b () => (r) { r = Abs(x) }> }""",
    "branches of two shapes": """(float[5,4] x) => (y) {
        total = ReduceSum<keepdims=0>(x)  zero = Constant<value_float=0.0>()  positive = Greater(total, zero)
        z = If(positive) <then_branch = a () => (r) { r = Concat<axis=0>(x, x) },
                          else_branch = b () => (r) { r = Identity(x) }>
        y = Softmax<axis=0>(z) }""",
    "a loop that the data ends, with a growing value": """(float[5,4] x) => (y, sums) {
        limit = Constant<value_float=40.0>()  go = Constant<value=bool{1}>()  magnitudes = Abs(x)
        y, sums = Loop("", go, magnitudes) <body = b (int64 i, bool c, v) => (bool more, next, sum) {
            next = Concat<axis=0>(v, magnitudes)  sum = ReduceSum<keepdims=0>(next)
            more = Less(sum, limit) }> }""",
    "shape arithmetic after NonZero": """(float[5,4] x) => (y, order) {
        zero = Constant<value_float=0.0>()  first = Constant<value_int=0>()  two = Constant<value_ints=[2]>()
        column = Gather<axis=1>(x, first)  big = Greater(column, zero)  found = NonZero(big)
        rows = Gather(found, first)  kept = Gather(x, rows)  count = Shape<end=1>(kept)
        shape = Concat<axis=0>(count, two, two)  blocks = Reshape<allowzero=1>(kept, shape)
        repeats = Constant<value_ints=[2, 1, 3]>()  y = Tile(blocks, repeats)
        best, order = TopK<axis=0>(kept, count) }""",
    "a function with attributes, and nodes out of order": """(float[5,4] x) => (y) {
        y = local.Twice(z)  z = local.Twice<slope=0.5>(x) }
        <domain: "local", opset_import: ["": 18]>
        Twice <slope: float = 0.25> (a) => (b) { c = LeakyRelu<alpha: float = @slope>(a)  b = Add(c, c) }""",
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CONTROL_FLOW)
def test_one_package_follows_the_data(name, target, tmp_path):
    model = save(tmp_path, CONTROL_FLOW[name])
    with_inputs("compile", model, {"x": X}, "--target", target, "-o", tmp_path / "model.twp")
    for x in [X, np.abs(X), -2 * np.abs(X)]:
        assert_agree(run(tmp_path / "model.twp", {"x": x}, "auto"), run_onnxruntime(model, {"x": x}))


RECURRENT = [
    ("LSTM", 4, 'direction="bidirectional", clip=0.7'),
    (
        "LSTM",
        4,
        'direction="bidirectional",'
        'activations=["HardSigmoid","Tanh","Relu","Sigmoid","Softsign","Tanh"],'
        "activation_alpha=[0.3], activation_beta=[0.4]",
    ),
    ("GRU", 3, 'direction="bidirectional", linear_before_reset=1'),
    ("GRU", 3, 'direction="bidirectional"'),
    ("RNN", 1, 'direction="bidirectional"'),
]


def recurrent_model(folder, operator, gates, attributes):
    node = f"{operator}<hidden_size=5, {attributes}>(x, w, r, b, lengths, h)"
    text = f"(float[4,2,3] x, int32[2] lengths) => (y, last) {{ y, last = {node} }}"
    return save(
        folder,
        text,
        w=floats(2, 5 * gates, 3),
        r=floats(2, 5 * gates, 5),
        b=floats(2, 10 * gates),
        h=floats(2, 2, 5),
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("operator", "gates", "attributes"), RECURRENT)
def test_recurrent_layers_with_lengths(operator, gates, attributes, target, tmp_path):
    model = recurrent_model(tmp_path, operator, gates, attributes)
    inputs = {"x": floats(4, 2, 3), "lengths": np.array([4, 2], np.int32)}
    assert_agree(run(model, inputs, target), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("node", "shapes", "constants"),
    [
        ('Einsum<equation="b...ij,bjk,kl->l...ib">(a, b, c)', [(2, 3, 4, 5), (2, 5, 6), (6, 7)], {}),
        ('Einsum<equation="iij,k">(a, b)', [(3, 3, 2), (4,)], {}),
        (
            "Conv<strides=[2,1,2], dilations=[1,2,1], group=2, pads=[1,0,1,0,2,1]>(a, b)",
            [(1, 4, 5, 6, 7), (6, 2, 2, 3, 3)],
            {},
        ),
        ('ConvTranspose<strides=[2,3], auto_pad="SAME_LOWER">(a, b)', [(1, 2, 4, 3), (2, 3, 3, 4)], {}),
        ("ScatterND(a, at, b)", [(4, 3, 2), (2, 2)], {"at": longs([3, -1], [0, 1])}),
        (
            'Resize<mode="linear", coordinate_transformation_mode="align_corners">(a, "", s)',
            [(1, 2, 7, 5)],
            {"s": np.float32([1, 1, 0.6, 1.5])},
        ),
        ("Pad(a, pads)", [(4, 5)], {"pads": longs(-1, 2, 1, -3)}),
        (
            "RoiAlign<output_height=2, output_width=3>(a, rois, images)",
            [(2, 3, 9, 8)],
            {"rois": np.float32([[0, 0, 7, 8], [2, 3, 4, 4], [-3, 1, 20, 30]]), "images": longs(1, 0, 1)},
        ),
    ],
)
def test_operator(node, shapes, constants, target, tmp_path):
    inputs = {name: floats(*shape) for name, shape in zip("abc", shapes, strict=False)}
    declared = ", ".join(f"float{list(array.shape)} {name}" for name, array in inputs.items())
    model = save(tmp_path, f"({declared}) => (y) {{ y = {node} }}", **constants)
    assert_agree(run(model, inputs, target), run_onnxruntime(model, inputs))


class Samples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.remaining = iter([inputs])

    def get_next(self):
        return next(self.remaining, None)


QUANTISED_FORMS = ["QDQ", "QOperator", "dynamic"]


def quantised_model(folder, form):
    text = """(float[1,3,8,8] x) => (float[1,5] y) {
        a = Conv<pads=[1,1,1,1]>(x, w, b)  r = Relu(a)  d = Conv<group=4, pads=[1,1,1,1]>(r, depthwise)
        gate = Sigmoid(d)  m = Mul(d, gate)  s = Add(m, r)  c = Concat<axis=1>(s, r)
        p = AveragePool<kernel_shape=[2,2]>(c)  g = GlobalAveragePool(p)  f = Flatten(g)
        y = Gemm<transB=1>(f, dense, bias) }"""
    plain = save(
        folder,
        text,
        w=floats(4, 3, 3, 3),
        b=floats(4),
        depthwise=floats(4, 1, 3, 3),
        dense=floats(5, 8),
        bias=floats(5),
    )
    model = folder / "quantised.onnx"
    inputs = {"x": floats(1, 3, 8, 8)}
    unsigned = quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(plain, model, weight_type=unsigned)
    else:
        # Seven-bit weights, which ONNX Runtime's kernels cannot saturate on.
        quantization.quantize_static(
            plain,
            model,
            Samples(inputs),
            quantization.QuantFormat[form],
            per_channel=True,
            reduce_range=True,
            activation_type=unsigned,
        )
    return model


@pytest.mark.parametrize("target", ["reference", "cpu", pytest.param("opencl", marks=slow)])
@pytest.mark.parametrize("form", QUANTISED_FORMS)
def test_quantised_models_run_as_integer_kernels(form, target, tmp_path):
    model, inputs = quantised_model(tmp_path, form), {"x": floats(1, 3, 8, 8)}
    assert_agree(run(model, inputs, target), run_onnxruntime(model, inputs), error=0.02)
    if target == "opencl":
        assert all(kernel["target"] == target for kernel in kernels(model, inputs, target))


def sparse_model(folder, indices):
    path = save(folder, "(float[5,4] x) => (y) { y = Add(x, w) }")
    model = onnx.load(path)
    values, at = numpy_helper.from_array(np.float32([2, 3]), "w"), numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, at, [5, 4]))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(("good", "bad"), [([6, 16], [6, 20]), ([[1, 2], [4, 0]], [[1, 4], [4, 0]])])
def test_a_sparse_initializer(good, bad, tmp_path):
    expected = X.copy()
    expected[[1, 4], [2, 0]] += [2, 3]
    assert_agree(run(sparse_model(tmp_path, good), {"x": X}), {"y": expected})
    with pytest.raises(RefusedError, match=r"has no element 20|index 4 is out of range"):
        run(sparse_model(tmp_path, bad), {"x": X})


@pytest.mark.parametrize("index", [5, -6, 2**32])
def test_a_package_refuses_an_input_index_out_of_range(index, tmp_path):
    text = "(int64[2] at) => (y) { narrow = Cast<to=6>(at)  y = Gather(table, narrow) }"
    package, table = tmp_path / "model.twp", np.arange(5, dtype=np.int32)
    tilewright("compile", save(tmp_path, text, table=table), "--target", "cpu", "-o", package)
    assert_agree(run(package, {"at": longs(4, -5)}, "auto"), {"y": table[[4, 0]]})
    with pytest.raises(RefusedError, match=f'input "at": index {index} is out of range for an extent of 5'):
        run(package, {"at": longs(0, index)}, "auto")


def test_a_run_fails_on_a_computed_index_out_of_range(tmp_path):
    text = '(int64[2] at) => (y) { next = Add(at, one)  ["lookup"] y = Gather(table, next) }'
    model = save(tmp_path, text, table=np.arange(5, dtype=np.int32), one=longs(1))
    with pytest.raises(RefusedError, match='Gather "lookup": index 5 is out of range for an extent of 5'):
        run(model, {"at": longs(0, 4)}, "cpu")


def test_the_trips_of_a_loop_share_its_weights(tmp_path):
    # A loop that carries a sequence is unrolled.
    text = """(float[1] x) => (y) {
        empty = SequenceEmpty()
        y, list = Loop(trips, "", x, empty) <body = b (int64 i, bool c, v, s) => (bool more, sum, same) {
            more = Identity(c)  same = Identity(s)  term = Gather(table, i)  sum = Add(v, term) }> }"""
    path = save(tmp_path, text, trips=np.array(2000))
    model = onnx.load(path)
    table = numpy_helper.from_array(np.ones(250_000, np.float32), "table")
    model.graph.node[1].attribute[0].g.initializer.append(table)
    onnx.save(model, path)
    # A megabyte for each trip would pass the cap.
    assert "2000 " in tilewright("inspect", path, "--target", "reference", preexec_fn=cap_memory)


def test_an_input_that_decides_a_shape_keeps_its_value(tmp_path):
    model = save(tmp_path, "(float[5,4] x, int64[2] shape) => (y) { y = Reshape(x, shape) }")
    with_inputs(
        "compile", model, {"x": X, "shape": longs(2, 10)}, "--target", "cpu", "-o", tmp_path / "model.twp"
    )
    assert_agree(
        run(tmp_path / "model.twp", {"x": -X, "shape": longs(2, 10)}, "auto"), {"y": -X.reshape(2, 10)}
    )
    with pytest.raises(RefusedError, match=r'"shape" decides a shape.*\[2, 10\], not \[10, 2\]'):
        run(tmp_path / "model.twp", {"x": X, "shape": longs(10, 2)}, "auto")


def test_one_shape_binds_a_symbol_for_all_inputs(tmp_path):
    model = save(tmp_path, "(float[batch,4] x, float[batch] z) => (y) { y = MatMul(z, x) }")
    assert kernels(model, {}, "reference", "--shape", "x=5x4")
    with pytest.raises(
        RefusedError, match=r'"x" float32\[\{batch\}x4\] has an unbound dimension.*--shape x=1x4'
    ):
        kernels(model, {}, "reference")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"z": X}, r'no input "z"; it takes "x" float32\[5x4\]'),
        ({"x": X.T}, r'"x" must be float32\[5x4\], not float32\[4x5\]'),
        ({"x": X.astype(np.float64)}, r'"x" must be float32\[5x4\], not float64\[5x4\]'),
    ],
)
def test_a_wrong_input_is_refused(inputs, message, tmp_path):
    with pytest.raises(RefusedError, match=message):
        run(save(tmp_path, "(float[5,4] x) => (y) { y = Relu(x) }"), inputs)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "a = Det(x)  b = Det(x)  c = local.Mine(a, b)  y = Relu(c) }",
            r'(?s)Det: "a", "b".*local.Mine: "c"',
        ),
        ("a = Add(x, y)  y = Relu(a) }", "cycle"),
        ("y = Add(x, missing) }", 'Add "y": the model has no tensor "missing"'),
        ("y = Relu(x)  y = Abs(x) }", 'two nodes write the tensor "y"'),
        (
            "y = Transpose<perm=[0.5, 1.5]>(x) }",
            'Transpose "y": the attribute "perm" must be a list of integers',
        ),
        ("y = Softmax<axis=2>(x) }", 'Softmax "y": there is no axis 2'),
        ("s = Constant<value_ints=[-2, -10]>()  y = Reshape(x, s) }", "negative extent"),
        ("s = Constant<value_ints=[4611686018427387904, 5, 4]>()  y = Expand(x, s) }", "past the limit"),
        ("p = Constant<value_ints=[-6, 0, 2, 0]>()  y = Pad(x, p) }", "crop more than the 5 elements"),
        (
            "t = Transpose(x)  y = Scan<num_scan_inputs=2, body = b (p, q) => (r) { r = Neg(p) }>(t, x) }",
            "the scanned inputs have the lengths 4 and 5",
        ),
        ("i = Constant<value_ints=[0, 5]>()  y = Gather(x, i) }", "index 5 is out of range"),
        (
            "w = Constant<value=float[1000,1000]{1, 2}>()  y = Add(x, w) }",
            "needs 1000000 elements, but the file holds 2",
        ),
        (
            'y = local.F(x) } <domain: "local", opset_import: ["": 18]> F (a) => (b) { b = local.F(a) }',
            "nest past the limit of 32",
        ),
    ],
)
def test_a_bad_model_is_refused(body, message, tmp_path):
    with pytest.raises(RefusedError, match=message):
        tilewright(
            "inspect",
            save(tmp_path, "(float[5,4] x) => (y) { " + body),
            "--target",
            "reference",
            preexec_fn=cap_memory,
        )


def test_external_data_is_confined_to_the_models_folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    path = save(folder, "(float[5,4] x) => (y) { y = Add(x, w) }", w=2 * X)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert_agree(run(path, {"x": X}), {"y": 3 * X})

    (tmp_path / "outside.bin").write_bytes(X.tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    (folder / "short.bin").write_bytes(X.tobytes()[:-1])
    model = onnx.load(path, load_external_data=False)
    outside = "outside the model's folder"
    for location, message in [
        ("../outside.bin", outside),
        (str(tmp_path / "outside.bin"), outside),
        ("link.bin", outside),
        ("short.bin", "truncated"),
        ("absent.bin", "absent.bin"),
    ]:
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(RefusedError, match=message):
            run(path, {"x": X})
