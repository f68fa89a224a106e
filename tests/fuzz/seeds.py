"""Writes each fuzz target's first corpus, from the other tests' models: python -m tests.fuzz.seeds FOLDER"""

import io
import json
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.generated.graphs import generate
from tests.generated.sketch import model_of
from tests.relay_lite import (
    test_caffe,
    test_onnx,
    test_onnx_operators,
    test_tflite,
    tflite_cases,
    tflite_writer,
)
from tests.relay_lite.support import SHARED, floats, tilewright, with_inputs

LARGEST = 16_000
# In the order of their codes in an archive.
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def small_models(folder):
    """Pairs of an ONNX file's path and its inputs."""
    for text in [*test_onnx.CONTROL_FLOW.values()]:
        yield test_onnx.save(folder, text), {"x": test_onnx.X}
    for text in [test_onnx_operators.SEQUENCES, test_onnx_operators.COUNTED_LOOP]:
        yield test_onnx.save(folder, text), {"x": floats(3, 4)}
    for parts in test_onnx_operators.CASES:
        yield test_onnx_operators.write_case(folder, *parts)
    for seed in range(700):
        model, inputs = model_of([generate(seed)])
        if model.ByteSize() < 2500 and sum(array.size for array in inputs.values()) < 500:
            (folder / "model.onnx").write_bytes(model.SerializeToString())
            yield folder / "model.onnx", inputs


def onnx_files(folder):
    for path, _ in small_models(folder):
        yield path.read_bytes()
    for operator, gates, attributes in test_onnx.RECURRENT:
        yield test_onnx.recurrent_model(folder, operator, gates, attributes).read_bytes()
    for form in test_onnx.QUANTISED_FORMS:
        yield test_onnx.quantised_model(folder, form).read_bytes()
    for coordinates in (False, True):
        yield test_onnx.sparse_model(folder, [[1, 2], [4, 0]] if coordinates else [6, 16]).read_bytes()
    yield from (path.read_bytes() for path in SHARED.glob("cases/*/*.onnx"))


def tflite_files(folder):
    path = folder / "model.tflite"
    models = [[case] for case in tflite_cases.LAYERS + tflite_cases.REQUANTISED]
    models.append(test_tflite.sparse_sum())
    for layers in [*models, test_tflite.spectrogram("REAL"), test_tflite.unpooling(), test_tflite.warps()]:
        tflite_writer.write_model(path, layers)
        yield path.read_bytes()
    tflite_writer.write_loop(path, 3)
    yield path.read_bytes()


def caffe_files(folder):
    networks = [(test_caffe.HEADER + c[0], c[1]) for c in test_caffe.AS_OPENCV + test_caffe.BY_DEFINITION]
    networks += [test_caffe.LSTM, (test_caffe.detector("CENTER_SIZE"), []), (*test_caffe.LEGACY, True)]
    for network in networks:
        path = test_caffe.save(folder, *network)
        yield path.read_bytes() + b"\0" + path.with_suffix(".caffemodel").read_bytes()


def npz_files(_):
    for dtype in [*DTYPES, ">f4", ">i8"]:
        array = (floats(2, 3, 2) * 9).astype(int).astype(dtype)
        for write, arrays in [
            (np.save, [array]),
            (np.save, [np.asfortranarray(array)]),
            (np.savez, [array, array[0, 0, 0]]),
            (np.savez_compressed, [array[:0], array]),
        ]:
            file = io.BytesIO()
            write(file, *arrays)
            yield file.getvalue()


def own_operator():
    """As a package stores it: y[i, j] = sum over k of x[i, k] * (x[k, (j + 1) % 3] + 1), with a schedule."""

    def directive(action, *loops, **more):
        return {
            "do": action,
            "stage": 1,
            "loops": loops,
            "amount": [1, ["tile"] * (action == "split")],
            **more,
        }

    def apply(kind, *operands):
        return {"op": "Binary", "kind": kind, "of": operands}

    square = {"dtype": "float32", "shape": [3, 3]}
    nodes = [
        {"dtype": "int32", "bits": 1},
        {"dtype": "int32", "bits": 3},
        apply("Add", 1, 3),
        apply("Mod", 5, 4),
    ]
    nodes += [
        {"read": 0, "of": [0, 2]},
        {"read": 0, "of": [2, 6]},
        {"op": "Cast", "to": "float32", "of": [3]},
    ]
    nodes += [apply("Add", 8, 9), apply("Mul", 7, 10)]
    staging = {"source": 0, "local": False, "vector": [1, []], "order": [], "padding": [0, []]}
    directives = [
        directive("split", 1),
        directive("fuse", 0, 3),
        directive("block", 5),
        directive("reorder", 2, 4),
    ]
    directives += [directive("vectorize", 4), directive("stage", 2, **staging)]
    return {
        "names": ["mine", ["x"], ["y", "i", "j", "k"]],
        "stages": [square, square | {"reduction": "Sum", "reduced": [3], "nodes": nodes, "body": 11}],
        "schedules": [
            {"target": "cpu", "name": "tiled", "knobs": [["tile", [2, 4], 2]], "directives": directives}
        ],
    }


def package_with_own_operator(folder):
    model = test_onnx.save(folder, "(float[3,3] x) => (y) { y = Abs(x) }")
    tilewright("compile", model, "--target", "reference", "-o", folder / "model.twp")
    text, arrays = unpacked((folder / "model.twp").read_bytes())
    plan = json.loads(text)
    graph = json.loads(plan["steps"][0]["graph"])
    graph["steps"][-1] |= {"op": "Custom", "definition": own_operator()}
    plan["steps"][0]["graph"] = json.dumps(graph)
    return packed(b"TWPACKG\n", json.dumps(plan), arrays)


def packages(folder):
    yield package_with_own_operator(folder), {"x": floats(3, 3)}, "reference"
    lookup = test_onnx.save(folder, "(int64[2] x) => (y) { i = Neg(x)  y = Gather(t, i) }", t=floats(3))
    tilewright("compile", lookup, "--simulate", "adreno-650", "-o", folder / "model.twp")
    yield (folder / "model.twp").read_bytes(), {"x": np.int64([1, 2])}, "adreno"
    for index, (path, inputs) in enumerate(small_models(folder)):
        if index < 8 or index % 2 == 0:
            target = "reference" if index % 12 != 10 else ["cpu", "adreno"][index % 24 // 12]
            flags = ["--simulate", "adreno-650"] if target == "adreno" else []
            with_inputs("compile", path, inputs, "--target", target, "-o", folder / "model.twp", *flags)
            yield (folder / "model.twp").read_bytes(), inputs, target


def unpacked(archive):
    """The text and the tensors; runtime/archive.hpp has the format."""
    stream = io.BytesIO(archive[:-32])

    def word():
        return struct.unpack("<q", stream.read(8))[0]

    stream.seek(24)
    text, arrays = stream.read(word()).decode(), []
    for _ in range(word()):
        dtype = np.dtype(DTYPES[word()])
        shape = [word() for _ in range(word())]
        stream.read(-stream.tell() % 64)
        arrays.append(np.frombuffer(stream.read(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape))
    return text, arrays


def packed(signature, text, arrays):
    """The target fills in the size and the checksum."""
    data = signature + struct.pack("<3q", 1, 0, len(text)) + text.encode() + struct.pack("<q", len(arrays))
    for array in arrays:
        code = [np.dtype(dtype) for dtype in DTYPES].index(array.dtype)
        data += struct.pack(f"<{2 + array.ndim}q", code, array.ndim, *array.shape)
        data += bytes(-len(data) % 64) + array.tobytes()
    return data + bytes(32)


def conversations(compiled):
    device = json.loads(tilewright("devices", "--json"))["devices"][:1]
    for index, (package, inputs, target) in enumerate(compiled):
        if target != "reference":
            continue
        text, arrays = unpacked(package)
        named = {name: len(arrays) + position for position, name in enumerate(inputs)}
        arrays += inputs.values()
        load = {"do": "load", "package": text, "threads": 1, "device": "", "cache": False}
        load |= {"max_kernel_ms": 0, "max_launches_in_flight": 0, "guarded": index % 3 == 0}
        output = json.loads(text)["outputs"][0]["name"]
        measure = {"do": "measure", "inputs": named, "expected": {output: 0} if index % 2 else {}}
        measure |= {"tolerances": {output: {"relative": 1, "per_element": 0, "absolute": 0}}, "cutoff_ms": 9}
        measure |= {"effort_ms": 0, "evict_bytes": 0, "profile": True, "return_outputs": True}
        requests = [
            {"do": "run", "inputs": named},
            {"do": "run_step", "step": 0, "inputs": list(named.values())},
            measure,
            {
                "do": "bench",
                "inputs": named,
                "plan": {"warmup_runs": 1, "runs": 1, "seconds": 0, "profile": True},
            },
            {"do": "run", "inputs": named, "hashes": ["0" * 32] * len(arrays)},
        ]
        heads = [load, requests[index % len(requests)]]
        if index % 16 == 0:
            heads = [{"do": "describe"}, *({**load, "simulate": profile} for profile in device), heads[1]]
        yield packed(
            b"TWMESSG\n", "\n".join(json.dumps(head, separators=(",", ":")) for head in heads), arrays
        )


def main(corpus):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compiled = list(packages(folder))
        for target, files in {
            "onnx": onnx_files(folder),
            "tflite": tflite_files(folder),
            "caffe": caffe_files(folder),
            "npz": npz_files(folder),
            "package": (package for package, _, _ in compiled),
            "agent": conversations(compiled),
        }.items():
            (corpus / target).mkdir(parents=True, exist_ok=True)
            for index, contents in enumerate(files):
                if len(contents) <= LARGEST:
                    (corpus / target / f"seed-{index}").write_bytes(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
