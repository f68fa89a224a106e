"""How soon a model past each limit is refused, and how compiling grows from 500 to 5,000 nodes.

python -m bench.limits [--target cpu]

Times are the processor's, user and system. Refusals run with their data capped at 1 GB.
"""

import argparse
import os
import resource
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

BINARY = Path(__file__).parents[1] / "build" / "bin" / "tilewright"
Node = onnx.NodeProto


def model_of(nodes: list[Node], shape: list[int], outputs: list[str] | None = None) -> onnx.ModelProto:
    """Its input is "x", and its output by default the last node's."""
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [onnx.ValueInfoProto(name=name) for name in outputs or nodes[-1].output[:1]],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def constant(name: str, value: object) -> Node:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.asarray(value)))


def stored(model: onnx.ModelProto) -> bytes:
    return bytes(model.SerializeToString())


def parsed(text: str) -> bytes:
    return stored(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> graph {text}'))


def field(number: int, contents: bytes) -> bytes:
    """One of a protobuf message's fields. Python's own library refuses to nest as deep as is needed here."""
    size, prefix = len(contents), bytes([number << 3 | 2])
    while size >= 128:
        size, prefix = size >> 7, prefix + bytes([size & 127 | 128])
    return prefix + bytes([size]) + contents


def with_nodes(nodes: bytes) -> bytes:
    """A second `graph` field adds to the first."""
    return parsed("(float[2] x) => (y) { c = Constant<value=bool{1}>() }") + field(7, nodes)


def nested_branches(depth: int) -> bytes:
    output = field(12, field(1, b"y"))
    nodes = field(1, helper.make_node("Relu", ["x"], ["y"]).SerializeToString())
    otherwise = field(5, field(1, b"else_branch") + field(6, nodes + output))
    for _ in range(depth):
        chosen = field(5, field(1, b"then_branch") + field(6, nodes + output))
        nodes = field(1, helper.make_node("If", ["c"], ["y"]).SerializeToString() + chosen + otherwise)
    return with_nodes(nodes)


def doubling_functions(depth: int) -> bytes:
    header = '<domain: "local", opset_import: ["": 18]>'
    functions = "".join(
        f"{header} F{n} (a) => (c) {{ b = local.F{n + 1}(a)  c = local.F{n + 1}(b) }}" for n in range(depth)
    )
    last = f"{header} F{depth} (a) => (c) {{ c = Relu(a) }}"
    return parsed(f"(float[2] x) => (y) {{ y = local.F0(x) }} {functions} {last}")


def many_outputs(count: int) -> bytes:
    nodes = [helper.make_node("Relu", ["x"], [f"y{n}"]) for n in range(count)]
    return stored(model_of(nodes, [2], [node.output[0] for node in nodes]))


def huge_sparse_tensor() -> bytes:
    values, offsets = numpy_helper.from_array(np.ones(1, np.float32)), numpy_helper.from_array(np.array([0]))
    sparse = helper.make_sparse_tensor(values, offsets, [2**30])
    return stored(model_of([helper.make_node("Constant", [], ["y"], sparse_value=sparse)], [2]))


# Each gives a model, and what its refusal says.
PAST_A_LIMIT: dict[str, tuple[Callable[[], bytes], str]] = {
    "elements": (lambda: parsed("(float[65536,32768] x) => (y) { y = Relu(x) }"), "2147483647 elements"),
    "axes": (lambda: parsed(f"(float{[1] * 17} x) => (y) {{ y = Relu(x) }}"), "the limit is 16"),
    "nodes in the file": (lambda: with_nodes(field(1, field(4, b"Relu")) * 5_000_000), "250000 nodes"),
    "nodes by inlining": (lambda: doubling_functions(30), "250000 nodes"),
    "nodes by unrolling": (
        lambda: parsed(
            """(float[1] s, float[300000,1] x) => (y) {
                y = Scan<num_scan_inputs=1, body=b (v, row) => (w) { w = Concat<axis=0>(v, row) }>(s, x)
            }"""
        ),
        "250000 nodes",
    ),
    "nodes of one operator": (
        lambda: parsed("(float[1,1000000000,1,1] x) => (y) { y = LRN<size=999999999>(x) }"),
        "250000 nodes",
    ),
    "depth": (lambda: nested_branches(33), "nest past the limit of 32"),
    "depth, by far": (lambda: nested_branches(2000), "nest past the limit of 32"),
    "outputs": (lambda: many_outputs(10_001), "10000 outputs"),
    "a table": (
        lambda: parsed("(float[1,2000000000] x) => (y) { y = Trilu(x) }"),
        "entries is past the limit",
    ),
    "a sparse tensor": (huge_sparse_tensor, "512 MiB"),
}


def residual_chain(count: int) -> onnx.ModelProto:
    nodes, last = [constant("w", np.full((8, 8, 3, 3), 0.01, np.float32))], "x"
    for n in range(count // 3):
        nodes += [
            helper.make_node("Conv", [last, "w"], [f"c{n}"], pads=[1] * 4),
            helper.make_node("Relu", [f"c{n}"], [f"r{n}"]),
            helper.make_node("Add", [f"r{n}", last], [last := f"s{n}"]),
        ]
    return model_of(nodes, [1, 8, 8, 8])


def long_skips(count: int) -> onnx.ModelProto:
    """As in a U-Net, half of all the tensors are alive at once."""
    names = ["x", *(f"d{n}" for n in range(count // 2))]
    nodes = [helper.make_node("Softmax", [names[n]], [names[n + 1]]) for n in range(count // 2)]
    for name in reversed(names[:-1]):
        nodes.append(helper.make_node("MatMul", [nodes[-1].output[0], name], [f"u{name}"]))
    return model_of(nodes, [8, 8])


def separate_outputs(count: int) -> onnx.ModelProto:
    return onnx.load_from_string(many_outputs(count))


def folded_scales(count: int) -> onnx.ModelProto:
    nodes = [constant("w", np.ones((8, 8), np.float32)), constant("k", np.float32(1.0001))]
    nodes.append(helper.make_node("MatMul", ["x", "w"], ["m0"]))
    nodes += [helper.make_node("Mul", [f"m{n}", "k"], [f"m{n + 1}"]) for n in range(count)]
    return model_of(nodes, [8, 8])


@dataclass
class Cost:
    status: int
    message: str
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.megabytes:5.0f} MB"


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))


def cost_of(model: bytes, target: str, capped: bool = False) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.onnx").write_bytes(model)
        with subprocess.Popen(
            [str(BINARY), "compile", "model.onnx", "--target", target, "-o", "model.twp"],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=cap_memory if capped else None,
        ) as process:
            message = process.stderr.read() if process.stderr else ""
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
    return Cost(process.returncode, message, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--nodes", type=int, nargs="+", default=[5, 500, 5000])
    options = parser.parse_args()
    for family in (residual_chain, long_skips, separate_outputs, folded_scales):
        for count in options.nodes:
            cost = cost_of(family(count).SerializeToString(), options.target)
            problem = cost.message if cost.status else ""
            print(f"{family.__name__:22}{count:7} nodes", cost, problem)
    for name, (make, wanted) in PAST_A_LIMIT.items():
        cost = cost_of(make(), "reference", capped=True)
        verdict = "refused" if cost.status == 2 and wanted in cost.message else f"NOT REFUSED: {cost.message}"
        print(f"{name:35}", cost, verdict)


if __name__ == "__main__":
    main()
