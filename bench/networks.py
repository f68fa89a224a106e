"""ResNet-18, ResNet-50 and MobileNetV2 as ONNX models, made without PyTorch.

Parameters carry torchvision's names, so that the same weights load into its modules, and pretrained ones into
these graphs. Batch norms stay nodes of their own: folding them is the compiler's job.
"""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[np.float32]

INPUT, OUTPUT = "data", "logits"
INPUT_SHAPE = (1, 3, 224, 224)
CLASSES = 1000


@dataclass(frozen=True)
class Features:
    """A tensor of the graph being built."""

    name: str
    channels: int
    rectified: bool = False


class Builder:
    """Appends layers, taking their parameters from `weights` or, without any, drawing them from the seed."""

    def __init__(self, weights: Mapping[str, Array] | None, seed: int) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: dict[str, Array] = {}
        self._weights = weights
        self._random = np.random.default_rng(seed)

    def node(self, op: str, name: str, inputs: Sequence[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name=name, **attributes))
        return name

    def parameter(self, name: str, shape: tuple[int, ...], mean: float, deviation: float) -> str:
        if self._weights is None:
            # Uniform, so that a variance or a scale cannot come out negative.
            values = mean + deviation * np.sqrt(3) * self._random.uniform(-1, 1, shape)
        else:
            values = self._weights[name]
        self.initializers[name] = values.astype(np.float32)
        return name

    def conv_norm(
        self,
        x: Features,
        names: tuple[str, str],
        channels: int,
        window: int,
        *,
        stride: int = 1,
        groups: int = 1,
        gain: float = 1,
    ) -> Features:
        """Seeded weights give the convolution a variance near 1, which is what its batch norm expects."""
        conv, norm = names
        shape = (channels, x.channels // groups, window, window)
        deviation = float(np.sqrt((2 if x.rectified else 1) / np.prod(shape[1:])))
        weights = self.parameter(f"{conv}.weight", shape, 0, deviation)
        attributes = {"kernel_shape": [window] * 2, "strides": [stride] * 2, "pads": [window // 2] * 4}
        self.node("Conv", conv, [x.name, weights], group=groups, **attributes)
        statistics = [
            self.parameter(f"{norm}.weight", (channels,), gain, 0.15 * gain),
            self.parameter(f"{norm}.bias", (channels,), 0, 0.05),
            self.parameter(f"{norm}.running_mean", (channels,), 0, 0.05),
            self.parameter(f"{norm}.running_var", (channels,), 1, 0.2),
        ]
        return Features(self.node("BatchNormalization", norm, [conv, *statistics], epsilon=1e-5), channels)

    def relu(self, x: Features) -> Features:
        return Features(self.node("Relu", f"{x.name}.relu", [x.name]), x.channels, rectified=True)

    def relu6(self, x: Features) -> Features:
        self.initializers |= {"zero": np.array(0, np.float32), "six": np.array(6, np.float32)}
        name = self.node("Clip", f"{x.name}.relu6", [x.name, "zero", "six"])
        return Features(name, x.channels, rectified=True)

    def add(self, name: str, x: Features, y: Features) -> Features:
        return Features(self.node("Add", f"{name}.add", [x.name, y.name]), x.channels)

    def classify(self, x: Features, name: str) -> None:
        pooled = self.node("Flatten", "flatten", [self.node("GlobalAveragePool", "avgpool", [x.name])])
        weights = self.parameter(f"{name}.weight", (CLASSES, x.channels), 0, x.channels**-0.5)
        bias = self.parameter(f"{name}.bias", (CLASSES,), 0, 0.05)
        self.node("Gemm", OUTPUT, [pooled, weights, bias], transB=1)


# The scale of a residual branch's last batch norm. At 1, each block would double the variance.
RESIDUAL_GAIN = 0.3


def resnet(builder: Builder, depths: Sequence[int], bottleneck: bool) -> None:
    x = builder.relu(builder.conv_norm(Features(INPUT, 3), ("conv1", "bn1"), 64, 7, stride=2))
    pooled = builder.node("MaxPool", "maxpool", [x.name], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = Features(pooled, x.channels, rectified=True)
    for stage, depth in enumerate(depths):
        for index in range(depth):
            block, width = f"layer{stage + 1}.{index}", 64 << stage
            stride = 2 if stage > 0 and index == 0 else 1
            convs = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                convs = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            y = x
            for number, (channels, window, step) in enumerate(convs, 1):
                names, last = (f"{block}.conv{number}", f"{block}.bn{number}"), number == len(convs)
                y = builder.conv_norm(
                    y, names, channels, window, stride=step, gain=RESIDUAL_GAIN if last else 1
                )
                y = y if last else builder.relu(y)
            if stride != 1 or x.channels != y.channels:
                names = (f"{block}.downsample.0", f"{block}.downsample.1")
                x = builder.conv_norm(x, names, y.channels, 1, stride=stride)
            x = builder.relu(builder.add(block, y, x))
    builder.classify(x, "fc")


def mobilenet_v2(builder: Builder) -> None:
    def unit(
        x: Features, name: str, channels: int, window: int, stride: int = 1, groups: int = 1
    ) -> Features:
        names = (f"{name}.0", f"{name}.1")
        return builder.relu6(builder.conv_norm(x, names, channels, window, stride=stride, groups=groups))

    # Channels, blocks, and the first block's stride.
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    blocks = [(width, 1 if index else stride) for width, depth, stride in stages for index in range(depth)]
    x = unit(Features(INPUT, 3), "features.0", 32, 3, stride=2)
    for number, (channels, stride) in enumerate(blocks, 1):
        block, expands = f"features.{number}.conv", int(number > 1)
        residual = stride == 1 and x.channels == channels
        y = unit(x, f"{block}.0", 6 * x.channels, 1) if expands else x
        y = unit(y, f"{block}.{expands}", y.channels, 3, stride, groups=y.channels)
        names = (f"{block}.{expands + 1}", f"{block}.{expands + 2}")
        y = builder.conv_norm(y, names, channels, 1, gain=RESIDUAL_GAIN if residual else 1)
        x = builder.add(block, y, x) if residual else y
    builder.classify(unit(x, "features.18", 1280, 1), "classifier.1")


NETWORKS: dict[str, Callable[[Builder], None]] = {
    "resnet18": partial(resnet, depths=(2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(resnet, depths=(3, 4, 6, 3), bottleneck=True),
    "mobilenet_v2": mobilenet_v2,
}


def finish(
    builder: Builder, name: str, input_shape: Sequence[int], output_shape: Sequence[int]
) -> onnx.ModelProto:
    """The model from INPUT to OUTPUT."""
    graph = helper.make_graph(
        builder.nodes,
        name,
        [helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, output_shape)],
        [numpy_helper.from_array(values, key) for key, values in builder.initializers.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def make_network(name: str, weights: Mapping[str, Array] | None = None, seed: int = 0) -> onnx.ModelProto:
    builder = Builder(weights, seed)
    NETWORKS[name](builder)
    return finish(builder, name, INPUT_SHAPE, (1, CLASSES))


def make_input(seed: int = 0) -> Array:
    return np.random.default_rng(seed).standard_normal(INPUT_SHAPE, dtype=np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description="Saves a network with seeded weights.")
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    onnx.save(make_network(arguments.network), arguments.output)


if __name__ == "__main__":
    main()
