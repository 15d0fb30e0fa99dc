"""Exporting trained models as ONNX."""

import msgspec
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edged.inference.card import CARD_KEY, FORMAT_KEY, Card
from edged.inference.graph_builder import GraphBuilder
from edged.training.learners import Layers
from edged.training.projection import COMPONENT_DIVISOR, Projection
from edged.training.site.ridge import LinearHead

IR_VERSION, OPSET = 8, 13


class Graph(GraphBuilder):
    """A graph from `features` (N, feature_count) to each member's `margins` (N, K) and `score` (N).

    With `base`, it starts from that graph, whose tensors are renamed `base.NAME`.
    """

    def __init__(self, feature_count: int, base: onnx.GraphProto | None = None) -> None:
        super().__init__()
        self._feature_count = feature_count
        if base:
            base = onnx.compose.add_prefix_graph(base, "base.", rename_inputs=False)
            self.nodes, self.initializers = list(base.node), list(base.initializer)

    def add_projection(self, projection: Projection) -> str:
        """Standardize and project `features`. `read_projection` relies on these tensor names."""
        values = self.add_node("Sub", "features", projection.mean, name="mean")
        values = self.add_node("Div", values, projection.scale, name="scale")
        if projection.axes is None or projection.variances is None:
            return values
        deviations = np.sqrt(projection.variances)
        values = self.add_node("MatMul", values, projection.axes / deviations, name="whitened")
        return self.add_node("Mul", values, deviations / COMPONENT_DIVISOR, name="spread")

    def add_members(self, values: str, layers: Layers) -> str:
        """Return the (N, K) margins. Each layer of all K members is one matrix product."""
        (weights, biases), *deeper_layers = layers
        member_count, _, unit_count = weights.shape
        values = self.add_node("MatMul", values, np.concatenate(list(weights), axis=1))
        values = self.add_node("Add", values, biases.ravel())
        if not deeper_layers:
            return values
        values = self.add_node("Reshape", values, [-1, member_count, unit_count])
        values = self.add_node("Transpose", values, perm=[1, 0, 2])
        for weights, biases in deeper_layers:
            values = self.add_node("MatMul", self.add_node("Relu", values), weights)
            values = self.add_node("Add", values, biases[:, None])
        values = self.add_node("Reshape", values, [member_count, -1])
        return self.add_node("Transpose", values, perm=[1, 0])

    def add_score(self, margins: str, share: bool = False) -> None:
        """Add the outputs. `score` is the mean margin, or the `share` of positive margins."""
        values = self.add_node("Identity", margins, name="margins")
        if share:
            is_live = self.add_node("Greater", values, 0.0)
            values = self.add_node("Cast", is_live, to=TensorProto.FLOAT)
        self.add_node("ReduceMean", values, axes=[1], keepdims=0, name="score")

    def serialize_model(self, card: Card) -> bytes:
        """Return the model file's content, with `card` in its metadata."""
        inputs = [_describe_tensor("features", "N", self._feature_count)]
        outputs = [_describe_tensor("score", "N"), _describe_tensor("margins", "N", "K")]
        return self.serialize("ensemble", inputs, outputs, IR_VERSION, OPSET, _encode_card(card))


def serialize_site_model(
    descriptor_head: LinearHead, verifier_head: LinearHead, card: Card
) -> bytes:
    """Return a graph from `features` to `score` and `verifier_features` to `verifier_score`."""
    graph, inputs, outputs = GraphBuilder(), [], []
    for prefix, head in (("", descriptor_head), ("verifier_", verifier_head)):
        product = graph.add_node("MatMul", f"{prefix}features", head.weights[:, None])
        product = graph.add_node("Squeeze", product, [1])
        graph.add_node("Add", product, head.bias, name=f"{prefix}score")
        inputs.append(_describe_tensor(f"{prefix}features", f"{prefix}N", len(head.weights)))
        outputs.append(_describe_tensor(f"{prefix}score", f"{prefix}N"))
    return graph.serialize("site", inputs, outputs, IR_VERSION, OPSET, _encode_card(card))


def replace_card(graph: bytes, card: Card) -> bytes:
    """Return the serialized model `graph` with another card."""
    model = onnx.load_model_from_string(graph)
    helper.set_model_props(model, _encode_card(card))
    return bytes(model.SerializeToString())


def _encode_card(card: Card) -> dict[str, str]:
    return {FORMAT_KEY: str(card.format), CARD_KEY: msgspec.json.encode(card).decode()}


def _describe_tensor(name: str, *shape: str | int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def build_ensemble_graph(projection: Projection, layers: Layers, share: bool) -> Graph:
    graph = Graph(len(projection.mean))
    graph.add_score(graph.add_members(graph.add_projection(projection), layers), share)
    return graph


def read_projection(graph: onnx.GraphProto) -> Projection | None:
    """Return the projection that `Graph.add_projection` wrote, or None if it has no axes."""
    constants = {
        tensor.name.rpartition("base.")[2]: numpy_helper.to_array(tensor)
        for tensor in graph.initializer
    }
    if "spread.1" not in constants:
        return None
    deviations = constants["spread.1"] * np.float32(COMPONENT_DIVISOR)
    axes = constants["whitened.1"] * deviations
    return Projection(constants["mean.1"], constants["scale.1"], axes, deviations**2)
