"""A small builder for ONNX graphs. It loads `onnx`, so inference never imports it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper


class GraphBuilder:
    """Collects nodes and initializers. An operand is a tensor's name or a constant."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []

    def add_node(self, operator: str, *operands: Any, name: str = "", **attributes: Any) -> str:
        """Add a node with one output, and return that output's name."""
        name = name or f"{operator}{len(self.nodes)}"
        inputs = self._add_operands(name, operands)
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def add_multi_output_node(self, operator: str, *operands: Any, output_count: int) -> list[str]:
        """Add a node, and return the names of its `output_count` outputs."""
        name = f"{operator}{len(self.nodes)}"
        outputs = [f"{name}:{index}" for index in range(output_count)]
        self.nodes.append(helper.make_node(operator, self._add_operands(name, operands), outputs))
        return outputs

    def serialize(
        self,
        name: str,
        inputs: Sequence[ValueInfoProto],
        outputs: Sequence[ValueInfoProto],
        ir_version: int,
        opset: int,
        metadata: dict[str, str] | None = None,
    ) -> bytes:
        model = helper.make_model(
            helper.make_graph(self.nodes, name, inputs, outputs, self.initializers),
            ir_version=ir_version,
            opset_imports=[helper.make_opsetid("", opset)],
            producer_name="edged",
        )
        helper.set_model_props(model, metadata or {})
        return bytes(model.SerializeToString())

    def _add_operands(self, node_name: str, operands: Sequence[Any]) -> list[str]:
        """Store each constant as the initializer `node_name.index`, as float32, int64 or int8."""
        names = []
        for index, operand in enumerate(operands):
            if not isinstance(operand, str):
                array = np.asarray(operand)
                if array.dtype != np.int8:
                    array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
                operand = f"{node_name}.{index}"
                self.initializers.append(numpy_helper.from_array(array, operand))
            names.append(operand)
        return names
