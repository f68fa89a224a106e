"""One layer for each TFLite operator and each of its options."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tests.relay_lite.support import floats
from tests.relay_lite.tflite_writer import (
    Tensor,
    ints,
    layer,
    number,
    options,
    quantised,
    real,
    result,
    weights,
)

SAME, VALID = 0, 1
RELU, RELU6, TANH = 1, 3, 4


def window(name, padding=SAME, **fields):
    return options(name, padding=padding, strideH=2, strideW=3, **fields)


def pool(**fields):
    return window("Pool2D", filterHeight=3, filterWidth=2, **fields)


def detection(**fields):
    anchors = np.abs(floats(40, 4)) * 0.2 + 0.2
    settings = {
        "max_detections": 6,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": 0.3,
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
    }
    operands = [real(1, 40, 4), real(1, 40, 4, seed=2), Tensor(anchors, "constant")]
    return layer(
        "TFLite_Detection_PostProcess",
        operands,
        bytes(flexbuffers.Dumps(settings | fields)),
        *(result() for _ in range(4)),
    )


def lstm(coupled=False, extras=False):
    width = 2 if extras else 4

    def gates(*shape, first=0):
        return [None if coupled and gate == 0 else weights(*shape, seed=first + gate) for gate in range(4)]

    peepholes = gates(4, first=4)[:3] if extras else [None] * 3
    projection = [weights(2, 4), weights(2)] if extras else [None] * 2
    states = [Tensor(np.zeros((2, size), np.float32), "variable") for size in (width, 4)]
    operands = [
        real(2, 5, 3),
        *gates(4, 3),
        *gates(4, width),
        *peepholes,
        *gates(4),
        *projection,
        *states,
        *(gates(4, first=8) if extras else [None] * 4),
    ]
    return layer(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        operands,
        options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, cellClip=0.9),
    )


def bias(scale):
    return Tensor(np.array([300, -2000, 5, 900], np.int32), "constant", [0.05 * value for value in scale])


IMAGE = real(1, 7, 8, 4)
POSITIVE = Tensor(np.abs(IMAGE.array) + 0.1)
FLAGS = Tensor(IMAGE.array > 0)
WHOLE = ints([-7, 7, -8, 3], "input")
IMAGE8 = quantised(1, 7, 8, 4, zero_point=-9)
OTHER8 = quantised(8, 4, scale=[0.02], zero_point=30)
SCALES = [0.01, 0.002, 0.004, 0.03]
BOXES = Tensor(np.sort(floats(20, 2, 2), axis=1).reshape(20, 4))

LAYERS = [
    *(
        layer(name, [IMAGE])
        for name in [
            "ABS",
            "CEIL",
            "COS",
            "ELU",
            "EXP",
            "FLOOR",
            "HARD_SWISH",
            "LOGISTIC",
            "LOG_SOFTMAX",
            "NEG",
            "RELU",
            "RELU6",
            "RELU_0_TO_1",
            "RELU_N1_TO_1",
            "ROUND",
            "SIGN",
            "SIN",
            "SQUARE",
            "TANH",
            "ZEROS_LIKE",
        ]
    ),
    *(layer(name, [POSITIVE]) for name in ["LOG", "RSQRT", "SQRT"]),
    *(
        layer(name, [IMAGE, real(8, 1)])
        for name in ["FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE"]
    ),
    *(
        layer(name.upper(), [IMAGE, real(4)], options(name, fusedActivationFunction=RELU6))
        for name in ["Add", "Sub", "Mul", "Div"]
    ),
    *(
        layer(name, [WHOLE, ints([3])], None, result(np.bool_))
        for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
    ),
    *(
        layer(name, [WHOLE, ints([2, -2, -4, 5])], None, result(np.int32))
        for name in ["FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR"]
    ),
    *(
        layer(name, [IMAGE, ints([1, -1])], options("Reducer", keepDims=name == "SUM"))
        for name in ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]
    ),
    *(
        layer(name, [FLAGS, ints([3])], options("Reducer"), result(np.bool_))
        for name in ["REDUCE_ALL", "REDUCE_ANY"]
    ),
    *(
        layer(name, [IMAGE], pool(fusedActivationFunction=RELU))
        for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"]
    ),
    *(
        layer(
            name, [IMAGE, ints([21, 6])], options(table, alignCorners=mode == 1, halfPixelCenters=mode == 2)
        )
        for name, table in [
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        ]
        for mode in range(3)
    ),
    *(
        layer("MIRROR_PAD", [IMAGE, ints([[0, 0], [2, 1], [0, 3], [1, 0]])], options("MirrorPad", mode=mode))
        for mode in range(2)
    ),
    layer("POW", [POSITIVE, real(4)]),
    layer("ATAN2", [IMAGE, real(1, 7, 8, 4, seed=3)]),
    layer("ADD_N", [IMAGE, POSITIVE, IMAGE]),
    layer("GELU", [IMAGE], options("Gelu", approximate=True)),
    layer("LEAKY_RELU", [IMAGE], options("LeakyRelu", alpha=0.3)),
    layer("FAKE_QUANT", [IMAGE], options("FakeQuant", min=-1.1, max=2.0, numBits=5)),
    layer("SELECT", [Tensor(np.array([True, False])), real(2, 2), real(2, 2, seed=1)]),
    layer("SELECT_V2", [FLAGS, IMAGE, real(4)]),
    layer("CAST", [Tensor(np.array([0, 7, 255], np.uint8))]),
    layer("SOFTMAX", [IMAGE], options("Softmax", beta=0.5)),
    layer("L2_NORMALIZATION", [IMAGE], options("L2Norm")),
    layer(
        "LOCAL_RESPONSE_NORMALIZATION",
        [IMAGE],
        options("LocalResponseNormalization", radius=1, bias=2.0, alpha=0.5, beta=0.7),
    ),
    layer("CONV_2D", [IMAGE, weights(6, 3, 2, 2), weights(6)], window("Conv2D", dilationHFactor=2)),
    layer(
        "DEPTHWISE_CONV_2D",
        [IMAGE, weights(1, 3, 2, 8), weights(8)],
        window("DepthwiseConv2D", VALID, depthMultiplier=2),
    ),
    layer("CONV_3D", [real(1, 4, 5, 6, 2), weights(2, 3, 2, 2, 3)], window("Conv3D", strideD=1)),
    layer(
        "TRANSPOSE_CONV",
        [ints([1, 13, 24, 3]), weights(3, 3, 4, 4), IMAGE, weights(3)],
        window("TransposeConv"),
    ),
    layer(
        "TRANSPOSE_CONV", [ints([1, 16, 25, 3]), weights(3, 3, 4, 4), IMAGE], window("TransposeConv", VALID)
    ),
    layer("FULLY_CONNECTED", [IMAGE, weights(5, 32), None], options("FullyConnected")),
    layer("FULLY_CONNECTED", [IMAGE, weights(5, 4), weights(5)], options("FullyConnected", keepNumDims=True)),
    layer("BATCH_MATMUL", [IMAGE, real(3, 8)], options("BatchMatMul", adjX=True, adjY=True)),
    layer(
        "ARG_MAX", [IMAGE, ints([2])], options("ArgMax", outputType=schema.TensorType.INT32), result(np.int32)
    ),
    layer("CUMSUM", [IMAGE, ints(1)], options("Cumsum", exclusive=True, reverse=True)),
    layer("TOPK_V2", [IMAGE, ints(3)], None, result(), result(np.int32)),
    layer("RESHAPE", [IMAGE], options("Reshape", newShape=[-1, 14])),
    layer("SQUEEZE", [real(1, 3, 1)], options("Squeeze")),
    layer("EXPAND_DIMS", [IMAGE, ints(-2)]),
    layer("TRANSPOSE", [IMAGE, ints([2, 0, 3, 1])]),
    layer("PACK", [IMAGE, POSITIVE], options("Pack", valuesCount=2, axis=-2)),
    layer("UNPACK", [real(3, 2, 4)], options("Unpack", num=2, axis=1), result(), result()),
    layer("SPLIT", [ints(-1), IMAGE], options("Split", numSplits=2), result(), result()),
    layer("SPLIT_V", [IMAGE, ints([-1, 2]), ints(1)], options("SplitV", numSplits=2), result(), result()),
    layer("SLICE", [IMAGE, ints([0, 2, 1, 0]), ints([1, -1, 3, 2])]),
    layer(
        "STRIDED_SLICE",
        [IMAGE, ints([0, -2, 0, 1]), ints([1, 0, 5, 2]), ints([1, -2, 2, 1])],
        options("StridedSlice", beginMask=4, endMask=2, shrinkAxisMask=8),
    ),
    layer(
        "STRIDED_SLICE",
        [IMAGE, ints([0, 0, 1]), ints([0, 0, 3]), ints([1, 1, 1])],
        options("StridedSlice", ellipsisMask=1, newAxisMask=2),
    ),
    layer("STRIDED_SLICE", [real(3), ints([-9]), ints([0]), ints([-1])], options("StridedSlice", endMask=1)),
    layer("RIGHT_SHIFT", [WHOLE, ints([40, -1, 2, 32])], None, result(np.int32)),
    layer("ATAN2", [Tensor(np.float32([1, -1])), Tensor(np.float32([-0.0, -0.0]))]),
    layer("PADV2", [IMAGE, ints([[0, 0], [2, 1], [0, 3], [1, 0]]), number(7)]),
    layer("TILE", [IMAGE, ints([2, 1, 3, 2])]),
    layer("REVERSE_V2", [IMAGE, ints([2])]),
    layer("GATHER", [IMAGE, ints([[3, 0], [1, 1]], "input")], options("Gather", axis=2)),
    layer(
        "GATHER",
        [real(2, 3, 4, 5), ints([[3, 0, 2], [1, 1, 0]], "input")],
        options("Gather", axis=2, batchDims=1),
    ),
    layer("GATHER_ND", [IMAGE, ints([[0, 6], [0, 2]], "input")]),
    layer("SCATTER_ND", [ints([[1], [3], [1]], "input"), real(3, 2), ints([5, 2])]),
    layer("EMBEDDING_LOOKUP", [ints([2, 0], "input"), weights(3, 4)]),
    layer("ONE_HOT", [ints([[2, 0, -1]], "input"), ints(3), number(5), number(1)], options("OneHot", axis=1)),
    layer("FILL", [ints([2, 3]), Tensor(np.array(4, np.float32))]),
    layer("RANGE", [ints(7, "input"), ints(-2), ints(-3)], None, result(np.int32)),
    layer("SHAPE", [IMAGE], options("Shape", outType=schema.TensorType.INT32), result(np.int32)),
    layer("BROADCAST_TO", [real(3, 1), ints([2, 3, 4])]),
    layer("WHERE", [FLAGS], None, result(np.int64)),
    layer("DEPTH_TO_SPACE", [real(1, 2, 3, 8)], options("DepthToSpace", blockSize=2)),
    layer("SPACE_TO_DEPTH", [real(1, 4, 6, 3)], options("SpaceToDepth", blockSize=2)),
    layer("SPACE_TO_BATCH_ND", [real(2, 5, 4, 3), ints([2, 3]), ints([[1, 0], [1, 1]])]),
    layer("BATCH_TO_SPACE_ND", [real(12, 3, 2, 3), ints([2, 3]), ints([[1, 0], [1, 2]])]),
    layer(
        "NON_MAX_SUPPRESSION_V4",
        [BOXES, real(20), ints(15), number(0.1), number(0)],
        None,
        result(np.int32),
        result(np.int32),
    ),
    detection(),
    detection(use_regular_nms=True, detections_per_class=3),
    detection(max_classes_per_detection=2),
    lstm(),
    lstm(coupled=True),
    lstm(extras=True),
    # These match bit for bit.
    layer(
        "CONV_2D",
        [IMAGE8, quantised(4, 3, 3, 4, scale=SCALES, role="constant"), bias(SCALES)],
        window("Conv2D", fusedActivationFunction=RELU6),
        result(np.int8, 0.1, -20),
    ),
    layer(
        "DEPTHWISE_CONV_2D",
        [IMAGE8, quantised(1, 3, 3, 4, scale=SCALES, role="constant", axis=3), bias(SCALES)],
        window("DepthwiseConv2D", depthMultiplier=1),
        result(np.int8, 0.1, 3),
    ),
    layer(
        "TRANSPOSE_CONV",
        [ints([1, 14, 24, 4]), quantised(4, 3, 3, 4, scale=SCALES, role="constant"), IMAGE8, bias(SCALES)],
        window("TransposeConv"),
        result(np.int8, 0.2, 3),
    ),
    layer(
        "CONV_2D",
        [
            quantised(1, 7, 8, 4, zero_point=99, dtype=np.uint8),
            quantised(4, 3, 3, 4, scale=[0.01], zero_point=140, dtype=np.uint8, role="constant"),
            bias([0.01]),
        ],
        window("Conv2D"),
        result(np.uint8, 0.3, 128),
    ),
    *(
        layer(name.upper(), [IMAGE8, OTHER8], options(name), result(np.int8, 0.07, 5))
        for name in ["Add", "Sub", "Mul"]
    ),
    *(
        layer(name, [IMAGE8], pool(), result(np.int8, 0.05, -9))
        for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D"]
    ),
    layer("PAD", [IMAGE8, ints([[0, 0], [2, 1], [0, 3], [1, 0]])], None, result(np.int8, 0.05, -9)),
    layer("DEQUANTIZE", [IMAGE8]),
]

# These go through floats, and may differ by a step.
REQUANTISED = [
    layer("QUANTIZE", [IMAGE8], None, result(np.uint8, 0.03, 100)),
    layer(
        "FULLY_CONNECTED",
        [IMAGE8, quantised(4, 32, scale=SCALES, role="constant"), bias(SCALES)],
        options("FullyConnected"),
        result(np.int8, 0.3, 3),
    ),
    layer("MEAN", [IMAGE8, ints([1, 2])], options("Reducer"), result(np.int8, 0.01, 4)),
    layer("SOFTMAX", [IMAGE8], options("Softmax", beta=1.0), result(np.int8, 1 / 256, -128)),
    layer("HARD_SWISH", [IMAGE8], None, result(np.int8, 0.03, -100)),
    layer(
        "RESIZE_BILINEAR",
        [IMAGE8, ints([14, 16])],
        options("ResizeBilinear", halfPixelCenters=True),
        result(np.int8, 0.05, -9),
    ),
    layer(
        "CONCATENATION",
        [quantised(2, 3, dtype=np.uint8), quantised(1, 3, scale=[0.02], zero_point=7, dtype=np.uint8)],
        options("Concatenation"),
        result(np.uint8, 0.05),
    ),
]
