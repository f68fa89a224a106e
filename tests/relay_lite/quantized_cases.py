"""ONNX models with many small quantised layers side by side, each with an output of its own."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.relay_lite.support import floats


class Model:
    def __init__(self):
        self.nodes, self.constants, self.inputs, self.outputs = [], [], {}, []
        self.random = np.random.default_rng(0)

    def input(self, array):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def constant(self, value):
        tensor = value if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value))
        tensor.name = f"c{len(self.constants)}"
        self.constants.append(tensor)
        return tensor.name

    def node(self, kind, *operands, outputs=1, **attributes):
        domain, _, kind = kind.rpartition(".")
        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        results = [f"{kind}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, results[0], domain=domain, **attributes))
        return results[0] if outputs == 1 else results

    def output(self, *arguments, **attributes):
        self.outputs.append(self.node(*arguments, **attributes))

    def integers(self, dtype, *shape):
        """Over the whole range, with both ends."""
        limits = np.iinfo(dtype)
        values = self.random.integers(limits.min, limits.max + 1, shape).astype(dtype)
        values.flat[:2] = [limits.min, limits.max][: values.size]
        return values

    def scales(self, *shape):
        return self.random.uniform(0.01, 0.03, shape).astype(np.float32)

    def four_bits(self, signed, *shape):
        values = self.random.integers(0, 16, int(np.prod(shape)) + 1).astype(np.uint8)
        packed = values[:-1:2] | values[1::2] << 4
        kind = TensorProto.INT4 if signed else TensorProto.UINT4
        return TensorProto(data_type=kind, dims=shape, raw_data=packed.tobytes())

    def saved(self, folder):
        """The arguments that give a command the model and its inputs."""
        (folder / "m.onnx").write_bytes(self.serialized())
        np.savez(folder / "in.npz", **self.inputs)
        return [folder / "m.onnx", "--input", folder / "in.npz"]

    def serialized(self, free_axis=None):
        def declared(name, array):
            shape = ["rows" if axis == free_axis else extent for axis, extent in enumerate(array.shape)]
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)

        inputs = [declared(name, array) for name, array in self.inputs.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "cases", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()


def byte_products():
    """Integer sums, which must be exact."""
    m = Model()
    u8, i8 = np.uint8, np.int8

    def conv(x_type, x_zero, w_type, w_zero, shape, filters, last=True, **attributes):
        array = m.integers(x_type, *((shape[0], *shape[2:], shape[1]) if last else shape))
        x = m.node("Transpose", m.input(array), perm=[0, 3, 1, 2]) if last else m.input(array)
        m.output("ConvInteger", x, m.integers(w_type, *filters), x_type(x_zero), w_type(w_zero), **attributes)

    conv(u8, 0, i8, 0, (1, 16, 5, 6), (20, 16, 1, 1))
    conv(u8, 131, i8, 0, (2, 8, 7, 9), (24, 8, 3, 3), pads=[1, 1, 1, 1])
    conv(i8, -128, i8, 0, (1, 12, 9, 8), (7, 12, 3, 3), pads=[0, 2, 1, 0], strides=[2, 1], dilations=[1, 2])
    conv(u8, 7, u8, 151, (1, 10, 6, 6), (18, 10, 3, 2), pads=[1, 1, 1, 1])
    conv(u8, 114, u8, 3, (1, 3, 20, 37), (8, 3, 5, 5), last=False, pads=[2, 2, 2, 2], strides=[2, 2])
    conv(i8, 5, i8, -9, (1, 3, 8, 19), (16, 3, 3, 3), pads=[1, 1, 1, 1])
    conv(u8, 20, i8, 0, (1, 16, 4, 5), (12, 8, 3, 3), group=2, pads=[1, 1, 1, 1])
    conv(u8, 20, u8, 99, (1, 6, 4, 5), (4, 3, 1, 1), group=2)
    conv(u8, 20, u8, 99, (1, 8, 10, 11), (42, 4, 1, 1), group=2)
    conv(u8, 9, u8, 77, (1, 20, 6, 7), (20, 1, 3, 3), group=20, pads=[1, 1, 1, 1])
    for rows, depth, columns in [(1, 64, 40), (13, 37, 5), (30, 256, 70)]:
        x, zero = m.input(m.integers(u8, rows, depth)), m.input(np.array(200, u8))
        m.output("MatMulInteger", x, m.integers(i8, depth, columns), zero)
    m.output("MatMulInteger", m.input(m.integers(u8, 6, 33)), m.integers(u8, 33, 9), u8(4), m.integers(u8, 9))
    # Every pair of these would saturate x86's product of bytes.
    m.output("MatMulInteger", m.input(np.full((4, 64), 255, u8)), np.full((64, 16), -128, i8))
    return m


def matmul_bits(m, x, depth, columns, block, bits=4, zeros=None, **attributes):
    blocks = -(-depth // block)
    packed = m.integers(np.uint8, columns, blocks, block * bits // 8)
    operands = [x, packed, m.scales(columns * blocks)]
    if zeros == "packed":
        operands.append(m.integers(np.uint8, columns * -(-blocks * bits // 8)))
    elif zeros == "real":
        operands.append(m.random.uniform(5, 10, columns * blocks).astype(np.float32))
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return m.node("com.microsoft.MatMulNBits", *operands, **sizes, **attributes)


def narrow_weights():
    m = Model()
    for shape, columns, block, bits, zeros in [
        ((1, 128), 72, 32, 4, None),
        ((2, 9, 96), 21, 32, 4, "packed"),
        ((3, 40), 16, 16, 4, "packed"),
        ((5, 64), 12, 32, 4, "real"),
        ((17, 64), 40, 32, 8, "packed"),
    ]:
        m.outputs.append(matmul_bits(m, m.input(floats(*shape)), shape[-1], columns, block, bits, zeros))

    def dequantized(*operands, **attributes):
        return m.node("DequantizeLinear", *operands, **attributes)

    blocked = dequantized(m.four_bits(True, 72, 19), m.scales(5, 19), axis=0, block_size=16)
    m.output("MatMul", m.input(floats(4, 72)), blocked)
    blocked = dequantized(
        m.four_bits(False, 10, 64), m.scales(10, 2), m.four_bits(False, 10, 2), block_size=32
    )
    m.output("Gemm", m.input(floats(2, 64)), blocked, transB=1)
    m.output(
        "MatMul",
        m.input(floats(7, 30)),
        dequantized(m.integers(np.uint8, 30, 9), np.float32(0.02), np.uint8(99)),
    )
    for channels, filters, group in [
        (16, (24, 16, 3, 3), 1),
        (3, (8, 3, 3, 3), 1),
        (20, (20, 1, 3, 3), 20),
        (12, (30, 12, 1, 1), 1),
    ]:
        weights = dequantized(m.integers(np.int8, *filters), m.scales(filters[0]), axis=0)
        m.output("Conv", m.input(floats(1, channels, 12, 13)), weights, group=group, pads=[1, 1, 1, 1])
    weights = dequantized(m.integers(np.int8, 8, 6, 2, 2), m.scales(6), axis=1)
    m.output("ConvTranspose", m.input(floats(1, 8, 4, 5)), weights, strides=[2, 2])

    lookup = "com.microsoft.GatherBlockQuantized"
    ids = m.input(np.int64([[3, 0, 49], [-1, 7, 7]]))
    m.output(lookup, m.four_bits(True, 50, 48), ids, m.scales(50, 3), block_size=16)
    m.output(
        lookup, m.integers(np.uint8, 50, 32), ids, m.scales(50, 4), m.integers(np.uint8, 50, 2), block_size=16
    )
    m.output(lookup, m.integers(np.uint8, 50, 32), ids, m.scales(50, 1), block_size=32, bits=8)
    m.output("Gather", dequantized(m.integers(np.int8, 50, 20), m.scales(50), axis=0), ids)
    return m


def coarse_products():
    m = Model()
    for rows, bits, zeros in [(1, 4, None), (14, 4, "packed"), (5, 8, None)]:
        m.outputs.append(
            matmul_bits(m, m.input(floats(rows, 128)), 128, 40, 64, bits, zeros, accuracy_level=4)
        )
    return m
