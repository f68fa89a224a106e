"""ONNX's backend interface: `tilewright.onnx_backend.prepare(model).run(inputs)`.

The device "CPU" is the target `cpu`. Keywords are those of `tilewright.compile`, `target` included.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

import tilewright


class Prepared(base.BackendRep):
    """Compiles when it first meets its inputs' shapes, and again whenever they change."""

    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        for port in (*model.graph.input, *model.graph.output):
            if port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16:
                raise tilewright.InputError(f'"{port.name}" is bfloat16, which `load` turns into float32')
        self._model = model.SerializeToString()
        self._options = {"target": "cpu", **options}
        constants = {tensor.name for tensor in model.graph.initializer}
        self._input_names = [value.name for value in model.graph.input if value.name not in constants]
        self._output_names = [value.name for value in model.graph.output]
        self._fixed_inputs: list[str] = []
        self._compiled_for: object = None
        self._session: tilewright.Session | None = None

    def _signature(self, arrays: Mapping[str, Any]) -> object:
        return {
            name: (array.shape, array.dtype, array.tobytes() if name in self._fixed_inputs else None)
            for name, array in arrays.items()
        }

    def _by_name(self, inputs: Any) -> dict[str, Any]:
        if not isinstance(inputs, Mapping):
            values = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            if len(values) != len(self._input_names):
                raise tilewright.InputError(
                    f"expected the inputs {self._input_names}, got {len(values)} arrays"
                )
            inputs = dict(zip(self._input_names, values, strict=True))
        return {name: np.asarray(values) for name, values in inputs.items()}

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list or a dict of arrays. The outputs can be indexed by position or by name."""
        arrays = self._by_name(inputs)
        if self._session is None or self._signature(arrays) != self._compiled_for:
            graph = tilewright.load(self._model, inputs=arrays)
            self._session = tilewright.Session(tilewright.compile(graph, **self._options))
            self._fixed_inputs = graph.fixed_inputs
            self._compiled_for = self._signature(arrays)
        outputs = self._session.run(arrays)
        return base.namedtupledict("Outputs", self._output_names)(
            *(outputs[name] for name in self._output_names)
        )


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        if not cls.supports_device(device):
            raise tilewright.InputError(f'expected the device "CPU", got "{device}"; for a GPU pass target=')
        # ONNX's test runner hands its tolerances to the backend too.
        return Prepared(model, {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")})

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        graph = helper.make_graph(
            [node],
            "node",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = helper.make_opsetid("", kwargs.pop("opset_version", 22))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
