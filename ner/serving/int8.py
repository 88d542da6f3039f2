"""Rewrites an ONNX graph so that the encoder's matrices and word embeddings have 8 bits.

Each token is scaled by itself, so what a sentence gets never depends on the others in its batch.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

LARGEST_WEIGHT = 63  # 7 bits, since without VNNI the sum of two products of 8 bits overflows
LARGEST_INT8 = 127
ZERO_POINT = 128  # inputs are unsigned, for which x86 has the fastest products
TINY = 1e-20  # the scale of a row of zeros


class Builder:
    """Collects the nodes and constants of the new graph. Each gets a name of its own."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: Any) -> str:
        name = f"int8_constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"int8_node_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name


def quantise(model: Any) -> Any:
    """Changes a model in place, and returns it. The head stays in fp32."""
    graph = model.graph
    of_encoder = {weight.name: weight for weight in graph.initializer if ".encoder." in weight.name}
    new = Builder()
    for node in graph.node:
        if node.op_type == "Gemm" and node.input[1] in of_encoder:
            assert helper.get_node_attr_value(node, "transB"), "only the weights of nn.Linear are expected"
            inputs, weight, *bias = node.input
            output = _product(new, inputs, numpy_helper.to_array(of_encoder[weight]))
            output = new.node("Add", output, *bias) if bias else output
        elif node.op_type == "Gather" and node.input[0].endswith(".embeddings.words.weight"):
            table, ids = node.input
            output = _looked_up(new, ids, numpy_helper.to_array(of_encoder[table]))
        else:
            new.nodes.append(node)
            continue
        new.nodes.append(helper.make_node("Identity", [output], node.output))

    used = {name for node in new.nodes for name in node.input}
    kept = [weight for weight in graph.initializer if weight.name in used]
    graph.CopyFrom(helper.make_graph(new.nodes, graph.name, graph.input, graph.output, [*kept, *new.constants]))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def _rounded_rows(matrix: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns a matrix in whole numbers up to `largest`, and the scale of each row."""
    scales = np.maximum(np.abs(matrix).max(axis=1) / largest, TINY)
    return np.round(matrix / scales[:, None]).astype(np.int8), scales


def _product(new: Builder, inputs: str, weight: np.ndarray) -> str:
    """Multiplies [tokens, in] by the transpose of `weight`, [out, in], in integers."""
    last_axis = new.constant([1])
    highest = new.node("ReduceMax", inputs, last_axis, keepdims=0)
    lowest = new.node("ReduceMin", inputs, last_axis, keepdims=0)
    largest = new.node("Max", highest, new.node("Neg", lowest), new.constant(np.float32(TINY)))
    token_scales = new.node("Div", largest, new.constant(np.float32(LARGEST_INT8)))
    zero_point = new.constant(np.uint8(ZERO_POINT))
    zero_points = new.node("Expand", zero_point, new.node("Shape", token_scales))
    rounded_inputs = new.node("QuantizeLinear", inputs, token_scales, zero_points, axis=0)

    rounded_weight, weight_scales = _rounded_rows(weight, LARGEST_WEIGHT)
    factors = (rounded_inputs, new.constant(rounded_weight.T))
    scales = (new.node("Unsqueeze", token_scales, last_axis), new.constant(weight_scales))
    return new.node("MatMulIntegerToFloat", *factors, *scales, zero_point, domain="com.microsoft")


def _looked_up(new: Builder, ids: str, table: np.ndarray) -> str:
    """Returns the rows of an embedding table that is stored in integers."""
    rounded, scales = _rounded_rows(table, LARGEST_INT8)
    rows = new.node("Cast", new.node("Gather", new.constant(rounded), ids), to=TensorProto.FLOAT)
    return new.node("Mul", rows, new.node("Gather", new.constant(scales[:, None]), ids))
