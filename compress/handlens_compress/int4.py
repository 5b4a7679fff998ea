"""Stores a TFLite file's dense layers as INT4, where that loses nothing."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from numpy.typing import NDArray

LEVELS = 7
INT8_LEVELS = 127


def pack_int4_weights(content: bytes) -> bytes:
    """`content` has INT8 weights and float activations. A layer is packed if each row has at most LEVELS magnitudes."""
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    (graph,) = model.subgraphs
    for operator in graph.operators:
        if model.operatorCodes[operator.opcodeIndex].builtinCode != schema.BuiltinOperator.FULLY_CONNECTED:
            continue
        tensor = graph.tensors[operator.inputs[1]]
        if tensor.type != schema.TensorType.INT8 or tensor.shape[1] % 2:
            continue
        buffer = model.buffers[tensor.buffer]
        weights = np.frombuffer(buffer.data, np.int8).reshape(tensor.shape) / np.float32(INT8_LEVELS)
        if (level_counts := _count_levels(weights)).all():
            nibbles = np.rint(weights * level_counts[:, None]).astype(np.int8).view(np.uint8).ravel() & 0xF
            buffer.data, tensor.type = nibbles[::2] | nibbles[1::2] << 4, schema.TensorType.INT4
            tensor.quantization.scale = tensor.quantization.scale * INT8_LEVELS / level_counts
    for index in set(range(len(graph.tensors))) - {*graph.inputs, *graph.outputs}:
        graph.tensors[index].name = ""  # A transformer's add up to half a megabyte.
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _count_levels(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return, for each row of values in [-1, 1], the least n up to LEVELS for which all are multiples of 1/n, or 0."""
    counts = np.zeros(len(weights), np.float32)
    for count in range(LEVELS, 0, -1):
        errors = np.abs(np.rint(weights * count) / count - weights).max(axis=1)
        counts[errors < 1 / INT8_LEVELS] = count
    return counts
