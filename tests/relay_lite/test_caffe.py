"""Small Caffe networks, against OpenCV's importer or against the layer's definition."""

import cv2
import numpy as np
import pytest

from tests.relay_lite.support import TARGETS, RefusedError, assert_agree, floats, run

X = floats(2, 4, 7, 6)
HEADER = 'input: "x" input_shape { dim: 2 dim: 4 dim: 7 dim: 6 }\n'


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def blob(array):
    return field(7, field(1, b"".join(map(varint, array.shape)))) + field(5, array.tobytes())


def save(folder, text, blobs=(), old=False):
    """The blobs belong to the layer "y"."""
    layers, name, blob_list = (2, 4, 6) if old else (100, 1, 7)
    (folder / "net.prototxt").write_text(text)
    (folder / "net.caffemodel").write_bytes(
        field(layers, field(name, b"y") + b"".join(field(blob_list, blob(array)) for array in blobs))
    )
    return folder / "net.prototxt"


def layer(kind, settings="", bottoms="x", name="y"):
    sources = " ".join(f'bottom: "{bottom}"' for bottom in bottoms.split())
    return f'layer {{ name: "{name}" type: "{kind}" {sources} top: "{name}" {settings} }}\n'


def run_opencv(model, inputs):
    net = cv2.dnn.readNetFromCaffe(str(model), str(model.with_suffix(".caffemodel")))
    for name, array in inputs.items():
        net.setInput(array, name)
    return net.forward("y")


SMALL = layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 }", name="small")
SIGMOID = layer("Sigmoid", name="s")
AS_OPENCV = [
    *(
        (layer(kind), [])
        for kind in ["AbsVal", "BNLL", "Dropout", "ELU", "Flatten", "Sigmoid", "Softmax", "TanH"]
    ),
    (
        layer(
            "Convolution",
            "convolution_param { num_output: 6 group: 2 kernel_h: 3 kernel_w: 2 pad_h: 1 pad_w: 2 "
            "stride: 2 dilation: 2 weight_filler { type: 'xavier' } engine: CUDNN }",
        ),
        [floats(6, 2, 3, 2), floats(6)],
    ),
    (
        layer(
            "Deconvolution",
            "convolution_param { num_output: 3 kernel_size: 4 stride: 2 pad: 1 bias_term: false }",
        ),
        [floats(4, 3, 4, 4)],
    ),
    (layer("InnerProduct", "inner_product_param { num_output: 5 axis: 2 }"), [floats(5, 42), floats(5)]),
    (layer("Pooling", "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }"), []),
    (layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 pad: 1 }"), []),
    (layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 ceil_mode: false }"), []),
    (layer("Pooling", "pooling_param { pool: AVE global_pooling: true }"), []),
    (layer("LRN", "lrn_param { local_size: 3 alpha: 0.5 beta: 0.7 }"), []),
    (layer("LRN", "lrn_param { local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL }"), []),
    (layer("BatchNorm"), [floats(4), np.abs(floats(4, seed=1)), np.float32([3])]),
    (layer("Scale", "scale_param { bias_term: true }"), [floats(4), floats(4, seed=1)]),
    (layer("PReLU"), [floats(4)]),
    (layer("ReLU", "relu_param { negative_slope: 0.1 }"), []),
    (layer("Power", "power_param { power: 2 scale: 0.5 shift: 1 }"), []),
    (layer("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }"), []),
    (layer("MVN", "mvn_param { across_channels: true }"), []),
    (layer("Normalize", "norm_param { across_spatial: false channel_shared: false }"), [floats(4)]),
    (layer("Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 3 } axis: 1 }"), []),
    (layer("ShuffleChannel", "shuffle_channel_param { group: 2 }"), []),
    (layer("Interp", "interp_param { height: 10 width: 9 }"), []),
    (SIGMOID + layer("Eltwise", "eltwise_param { coeff: 2 coeff: -1 }", "x s"), []),
    (SIGMOID + layer("Eltwise", "eltwise_param { operation: MAX }", "x s"), []),
    (SIGMOID + layer("Concat", "concat_param { axis: -1 }", "x s"), []),
    (SMALL + layer("Crop", "crop_param { offset: 1 offset: 2 }", "x small"), []),
    (
        SMALL
        + layer(
            "PriorBox",
            "prior_box_param { min_size: 2 max_size: 4 aspect_ratio: 2 aspect_ratio: 3 flip: true "
            "clip: true variance: 0.1 variance: 0.1 variance: 0.2 variance: 0.2 }",
            "small x",
        ),
        [],
    ),
    *(
        (
            SMALL + layer("PriorBox", f"prior_box_param {{ clip: false variance: 0.1 {fields} }}", "small x"),
            [],
        )
        for fields in [
            "min_size: 2 aspect_ratio: 2 offset_h: 0.25 offset_w: 0.75",
            "min_size: 2 max_size: 3 offset_h: 0.25 offset_h: 0.5 offset_w: 0.75 offset_w: 0",
            "width: 2 width: 3 height: 4 height: 1",
        ]
    ),
]

TABLE = floats(3, 2)
BY_DEFINITION = [
    (
        layer("ConvolutionDepthwise", "convolution_param { num_output: 4 kernel_size: 1 bias_term: false }"),
        [floats(4)],
        X * floats(4)[:, None, None],
    ),
    (
        layer(
            "InnerProduct", "inner_product_param { num_output: 5 axis: -1 transpose: true bias_term: false }"
        ),
        [floats(6, 5)],
        X @ floats(6, 5),
    ),
    (layer("Bias", "bias_param { axis: 2 num_axes: -1 }"), [floats(7, 6)], X + floats(7, 6)),
    (layer("Permute", "permute_param { order: 0 order: 2 }"), [], X.transpose(0, 2, 1, 3)),
    (layer("Clip", "clip_param { min: -1 max: 0.5 }"), [], X.clip(-1, 0.5)),
    (layer("Threshold", "threshold_param { threshold: 0.5 }"), [], X > 0.5),
    (layer("Swish", "swish_param { beta: 2 }"), [], X / (1 + np.exp(-2 * X))),
    (layer("Log", "log_param { base: 10 scale: 2 shift: 20 }"), [], np.log10(2 * X + 20)),
    (
        layer("Reduction", "reduction_param { operation: SUMSQ axis: 2 coeff: 3 }"),
        [],
        3 * (X * X).sum(axis=(2, 3)),
    ),
    (layer("Tile", "tile_param { axis: 2 tiles: 2 }"), [], np.tile(X, (1, 1, 2, 1))),
    (layer("Upsample", "upsample_param { scale: 3 }"), [], X.repeat(3, 2).repeat(3, 3)),
    (layer("Upsample", "upsample_param { scale_h: 3 scale_w: 1 }"), [], X.repeat(3, 2)),
    (layer("Upsample", "upsample_param { stride: 3 }"), [], X.repeat(3, 2).repeat(3, 3)),
    (layer("Upsample", "upsample_param { scale: 0.5 stride_h: 3 }"), [], X.repeat(3, 2).repeat(2, 3) / 2),
    (layer("ArgMax", "argmax_param { axis: 1 }"), [], X.argmax(1, keepdims=True)),
    (layer("ArgMax", "argmax_param { top_k: 2 }"), [], np.argsort(-X.reshape(2, 1, -1, 1), axis=2)[:, :, :2]),
    (layer("SPP", "spp_param { pyramid_height: 1 }"), [], X.max(axis=(2, 3), keepdims=True)),
    (
        layer("Threshold", name="t")
        + layer("Embed", "embed_param { num_output: 2 input_dim: 3 bias_term: false }", "t"),
        [TABLE],
        TABLE[(X > 0) * 1],
    ),
    (
        'layer { type: "Slice" bottom: "x" top: "a" top: "y" slice_param { slice_point: 1 } }'
        'layer { type: "Silence" bottom: "a" }',
        [],
        X[:, 1:],
    ),
    (
        layer("ReLU")
        + layer("Accuracy", "include { phase: TRAIN }", "y", "score")
        + layer("Mine", "exclude { phase: TEST }", "y"),
        [],
        X.clip(0),
    ),
    (
        'state { stage: "deploy" }'
        + layer("AbsVal", 'include { stage: "deploy" }')
        + layer("TanH", 'include { not_stage: "deploy" }', "y"),
        [],
        np.abs(X),
    ),
]


def last_type(value):
    return value.rsplit('type: "', 1)[1].split('"')[0] if isinstance(value, str) and "type" in value else ""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("layers", "blobs"), AS_OPENCV, ids=last_type)
def test_layer_as_opencv(layers, blobs, target, tmp_path):
    model = save(tmp_path, HEADER + layers, blobs)
    assert_agree(run(model, {"x": X}, target), {"y": run_opencv(model, {"x": X})})


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("layers", "blobs", "expected"), BY_DEFINITION, ids=last_type)
def test_layer_by_definition(layers, blobs, expected, target, tmp_path):
    assert_agree(
        run(save(tmp_path, HEADER + layers, blobs), {"x": X}, target), {"y": expected.astype(np.float32)}
    )


@pytest.mark.parametrize(
    ("fork", "plain"),
    [
        ("hole: 2", "dilation: 2"),
        ("hole_h: 2 hole_w: 1", "dilation: 2 dilation: 1"),
        ("dilation_w: 2", "dilation: 1 dilation: 2"),
        ("hole: 1 dilation: 2", "dilation: 2"),
    ],
)
def test_the_forks_names_for_dilation(fork, plain, tmp_path):
    def model(fields):
        settings = f"convolution_param {{ num_output: 3 kernel_size: 3 pad: 2 {fields} }}"
        return save(tmp_path, HEADER + layer("Convolution", settings), [floats(3, 4, 3, 3), floats(3)])

    assert_agree(run(model(fork), {"x": X}), {"y": run_opencv(model(plain), {"x": X})})


LSTM = (
    HEADER
    + 'input: "flags" input_shape { dim: 2 dim: 4 }'
    + layer("LSTM", "recurrent_param { num_output: 3 }", "x flags"),
    [floats(12, 42), floats(12), floats(12, 3)],
)


@pytest.mark.parametrize("target", TARGETS)
def test_lstm_forgets_where_a_sequence_starts(target, tmp_path):
    model, blobs = save(tmp_path, *LSTM), LSTM[1]
    flags = np.float32([[0, 0, 0, 0], [1, 0, 1, 1]])
    hidden = memory = np.zeros((4, 3), np.float32)
    history = []
    for x, continues in zip(X.reshape(2, 4, 42), flags[..., None], strict=True):
        gates = x @ blobs[0].T + blobs[1] + continues * hidden @ blobs[2].T
        admitted, kept, shown = np.split(1 / (1 + np.exp(-gates[:, :9])), 3, axis=1)
        memory = continues * kept * memory + admitted * np.tanh(gates[:, 9:])
        history.append(hidden := shown * np.tanh(memory))
    assert_agree(run(model, {"x": X, "flags": flags}, target), {"y": np.stack(history)})


def detector(coding, fields="", image=""):
    return (
        'input: "x" input_shape { dim: [2, 4, 7, 6] } input: "offsets" input_shape { dim: [2, 168] } '
        'input: "scores" input_shape { dim: [2, 126] }'
        + layer(
            "PriorBox",
            "prior_box_param { min_size: 3 clip: false variance: [0.1, 0.1, 0.2, 0.2] }",
            "x x",
            "priors",
        )
        + layer(
            "DetectionOutput",
            f"detection_output_param {{ num_classes: 3 share_location: true "
            f"background_label_id: 0 code_type: {coding} keep_top_k: 9 {fields} "
            "confidence_threshold: 0.2 nms_param { nms_threshold: 0.4 top_k: 12 } }",
            f"offsets scores priors {image}",
        )
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("coding", ["CENTER_SIZE", "CORNER"])
@pytest.mark.parametrize(
    "extras",
    [
        [],
        ["clip: true"],
        ["normalized_bbox: false"],
        ["normalized_bbox: false clip: true", "x"],
    ],
    ids=str,
)
def test_detection_output(coding, extras, target, tmp_path):
    model = save(tmp_path, detector(coding, *extras))
    inputs = {"x": X, "offsets": floats(2, 168) * 0.5, "scores": floats(2, 126)}
    rows = run_opencv(model, inputs)[0, 0]
    # Caffe orders each image's rows by label, and OpenCV by score.
    order = np.lexsort((rows[:, 1], rows[:, 0], rows[:, 2] == 0))
    assert_agree(run(model, inputs, target), {"y": rows[None, None, order]})
    nothing = (
        np.zeros((1, 1, 18, 7), np.float32) if extras else np.float32([[[[0] + [-1] * 6, [1] + [-1] * 6]]])
    )
    assert_agree(run(model, inputs | {"scores": 0 * inputs["scores"]}, target), {"y": nothing})


LEGACY = (
    """input: "x" input_dim: 1 input_dim: 4 input_dim: 7 input_dim: 6
        layers { name: "y" type: INNER_PRODUCT bottom: "x" top: "y" blobs_lr: 1
                 inner_product_param { num_output: 3 } }
        layers { name: "relu" type: RELU bottom: "y" top: "y" }""",
    [floats(1, 1, 3, 168), floats(1, 1, 1, 3)],
)


def test_the_legacy_forms(tmp_path):
    model = save(tmp_path, *LEGACY, old=True)
    expected = X.reshape(2, 168) @ floats(1, 1, 3, 168)[0, 0].T + floats(1, 1, 1, 3)[0, 0]
    assert_agree(run(model, {"x": X}), {"y": expected.clip(0)})


@pytest.mark.parametrize(
    ("layers", "blobs", "message"),
    [
        (
            layer("Python", name="a") + layer("ROIPooling", "roi_pooling_param { pooled_w: 7 }", "a"),
            [],
            r'(?s)Python: "a".*ROIPooling: "y"',
        ),
        (
            layer("InnerProduct", "inner_product_param { num_output: 3 }"),
            [floats(3, 5)],
            'InnerProduct "y": blob 0 must be 3x168, but .* 15 elements',
        ),
        (
            layer("Convolution", "convolution_param { num_output: 2 kernel_h: 1 kernel_w: 3 }"),
            [floats(2, 4, 3, 1), floats(2)],
            "blob 0 must be 2x4x1x3, but the weights file has 2x4x3x1",
        ),
        (layer("ReLU", "a { " * 100_000), [], "too deep"),
        (layer("PReLU", name="other"), [floats(4)], 'PReLU "other": the weights file has no blob 0'),
        (layer("ReLU", bottoms="absent"), [], 'ReLU "y": the model has no tensor "absent"'),
        (layer("ReLU", "relu_param { negative_slope: high }"), [], "line 2: Expected double"),
    ],
    ids=last_type,
)
def test_a_bad_network_is_refused(layers, blobs, message, tmp_path):
    with pytest.raises(RefusedError, match=message):
        run(save(tmp_path, HEADER + layers, blobs), {"x": X})
