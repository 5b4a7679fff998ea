"""Rewrites a pack's ONNX file for use outside Handlens: a dynamic batch, and scoring in the graph."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, ValueInfoProto, compose, helper, numpy_helper, shape_inference, version_converter

from handlens.core.arrays import Floats
from handlens.exporting.scoring_graph import INPUT_NAME, trace_outputs
from handlens.exporting.tracing import Shape, TracedTensor
from handlens.packs.archive import Pack
from handlens_runtimes.onnx import create_session
from handlens_runtimes.onnx_batching import FixedBatchError, make_batch_dynamic
from handlens_runtimes.onnx_file import FLOAT, Graph

MIN_OPSET = 18  # from which every reduction takes its axes as an input
NETWORK_PREFIX = "network/"
# fmt: off
OP_TYPES = {
    "add": "Add", "concatenate": "Concat", "divide": "Div", "exp": "Exp", "linear": "Gemm", "log": "Log",
    "max": "ReduceMax", "maximum": "Max", "mean": "ReduceMean", "min": "ReduceMin", "minimum": "Min", "multiply": "Mul",
    "reshape": "Reshape", "softmax": "Softmax", "sqrt": "Sqrt", "subtract": "Sub", "sum": "ReduceSum", "take": "Gather",
}
# fmt: on


def build_candidates(pack: Pack, member: str) -> Iterator[tuple[str, bytes]]:
    """Yield (batch mode, model file), best first. A network that can't be vectorized runs in a loop."""
    for batch_mode, add_network in ("dynamic", _OnnxBuilder.vectorize_network), ("loop", _OnnxBuilder.wrap_in_scan):
        builder = _OnnxBuilder(pack.read_bytes(member))
        with suppress(FixedBatchError):
            yield batch_mode, builder.serialize_model(trace_outputs(pack, **add_network(builder)))


def run_model(model: bytes, batch: Floats) -> Sequence[Floats]:
    outputs: Sequence[Floats] = create_session(model, threads=1, quiet=True).run(None, {INPUT_NAME: batch})
    return outputs


class _OnnxBuilder:
    def __init__(self, content: bytes) -> None:
        model = onnx.load_from_string(content)
        if any(opset.version < MIN_OPSET for opset in model.opset_import if not opset.domain):
            model = version_converter.convert_version(model, MIN_OPSET)
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
        self._model = compose.add_prefix(shape_inference.infer_shapes(model, data_prop=True), NETWORK_PREFIX)
        network = self._network = self._model.graph
        self._shapes = {
            value.name: tuple(dimension.dim_value for dimension in value.type.tensor_type.shape.dim)
            for value in [*network.input, *network.value_info, *network.output]
            if value.type.tensor_type.elem_type != TensorProto.INT64  # Those hold computed shapes.
        }
        network.ClearField("value_info")
        self._input_name = network.input[0].name
        self._input_shape = self._shapes[self._input_name]
        self._graph = helper.make_graph([], "handlens", [_describe_tensor(INPUT_NAME, self._input_shape)], [])

    def vectorize_network(self) -> dict[str, TracedTensor]:
        """Concatenate the examples along an axis of each tensor. May raise `FixedBatchError`."""
        graph = Graph(self._model.SerializeToString())
        outputs = {output.name: self._shapes[output.name] for output in self._network.output}
        make_batch_dynamic(graph, self._shapes, self._input_name, outputs)
        network = onnx.load_from_string(graph.serialize(self._input_name, FLOAT, self._input_shape, outputs)).graph
        self._add_node("Identity", [INPUT_NAME], self._input_name)
        self._graph.node.extend(network.node)
        self._graph.initializer.extend(network.initializer)
        return self._trace_network_outputs(list(outputs))

    def wrap_in_scan(self) -> dict[str, TracedTensor]:
        body, example_shape = self._network, self._input_shape[1:]
        body.input[0].CopyFrom(helper.make_tensor_value_info(self._input_name, TensorProto.FLOAT, self._input_shape))
        examples, stacks = self._add_reshape(INPUT_NAME, (1, *example_shape)), [f"{x.name}/all" for x in body.output]
        self._graph.node.append(helper.make_node("Scan", [examples], stacks, "network", body=body, num_scan_inputs=1))
        shapes = [self._shapes[output.name][1:] for output in body.output]
        return self._trace_network_outputs(list(map(self._add_reshape, stacks, shapes)))

    def serialize_model(self, outputs: dict[str, TracedTensor]) -> bytes:
        for name, tensor in outputs.items():
            self._graph.output.append(
                _describe_tensor(self._add_node("Identity", [tensor.identifier], name), tensor.shape)
            )
        used = {name for node in self._graph.node for name in node.input}
        initializers = [tensor for tensor in self._graph.initializer if tensor.name in used]
        self._graph.ClearField("initializer")  # ONNX Runtime warns about unused ones, such as the replaced shapes.
        self._graph.initializer.extend(initializers)
        self._model.graph.CopyFrom(self._graph)
        return bytes(self._model.SerializeToString())

    def add_constant(self, value: NDArray[Any]) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(
            numpy_helper.from_array(value.astype(np.int64 if value.dtype.kind == "i" else np.float32), name)
        )
        return name

    def add_operation(self, operation: str, inputs: Sequence[str], shape: Shape, axis: int) -> str:
        attributes = {"linear": {"transB": 1}, "take": {"axis": axis}, "concatenate": {"axis": axis}}
        return self._add_node(OP_TYPES[operation], inputs, "", **attributes.get(operation, {}))

    def _trace_network_outputs(self, names: Sequence[str]) -> dict[str, TracedTensor]:
        return {
            output.name.removeprefix(NETWORK_PREFIX): TracedTensor(self, name, (1, *self._shapes[output.name][1:]))
            for name, output in zip(names, self._network.output, strict=True)
        }

    def _add_reshape(self, source: str, example_shape: Shape) -> str:
        return self._add_node("Reshape", [source, self.add_constant(np.array([-1, *example_shape]))])

    def _add_node(self, op_type: str, inputs: Sequence[str], output: str = "", **attributes: Any) -> str:
        name = f"{op_type}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(op_type, inputs, [output or name], name, **attributes))
        return output or name


def _describe_tensor(name: str, shape: Shape) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape[1:]])
