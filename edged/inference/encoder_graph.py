"""Build the image encoder's ONNX graph from the DINOv2-S checkpoint, without torch.

DINOv2 is by Oquab and others (Meta, 2023; Apache-2.0; arXiv:2304.07193). The graph is truncated
after the last of `FEATURE_BLOCKS`. Only exactly rounded arithmetic reaches its float32 and int8
initializers, so every machine builds the same bytes.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper
from safetensors import safe_open

from edged.inference.encoder import EMBEDDING_WIDTH, FEATURE_BLOCKS, FEATURE_COUNT, INPUT_SIZE
from edged.inference.graph_builder import GraphBuilder

PATCH_SIZE, HEAD_COUNT, LAYER_NORM_EPSILON = 14, 6, 1e-6
GRID_SIZE = INPUT_SIZE // PATCH_SIZE
TOKEN_COUNT = 1 + GRID_SIZE**2
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BICUBIC_COEFFICIENT = -0.75
# 7 bits: on x86 without VNNI, onnxruntime's uint8 x int8 kernel saturates with 8-bit weights.
MAX_QUANTIZED_WEIGHT = 63
IR_VERSION, OPSET = 9, 20


def build_encoder_graph(checkpoint_path: Path, quantize: bool = True) -> bytes:
    """Return the serialized graph from `crop` (uint8 HxWx3 BGR) to `features` (FEATURE_COUNT).

    `checkpoint_path` is the publisher's `model.safetensors`; its tensors are read one at a time.
    With `quantize`, the blocks' matrix products use int8 weights and dynamic uint8 activations.
    """
    with safe_open(checkpoint_path, "numpy") as checkpoint:
        graph = _TransformerBuilder(checkpoint, quantize)
        tokens, pooled = graph.add_embeddings("crop"), []
        for block_index in range(max(FEATURE_BLOCKS)):
            tokens = graph.add_block(tokens, f"encoder.layer.{block_index}")
            if block_index + 1 in FEATURE_BLOCKS:
                patches = graph.add_node("Slice", tokens, [1], [TOKEN_COUNT], [0])
                pooled.append(graph.add_node("Gather", tokens, 0))
                pooled.append(graph.add_node("ReduceMean", patches, [0], keepdims=0))
    graph.add_node("Concat", *pooled, axis=0, name="features")
    crop = helper.make_tensor_value_info("crop", TensorProto.UINT8, [INPUT_SIZE, INPUT_SIZE, 3])
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, [FEATURE_COUNT])
    return graph.serialize("encoder", [crop], [features], IR_VERSION, OPSET)


class _TransformerBuilder(GraphBuilder):
    """Adds the layers of a vision transformer. Tokens have shape (TOKEN_COUNT, EMBEDDING_WIDTH)."""

    def __init__(self, checkpoint: Any, quantize: bool) -> None:
        super().__init__()
        self._checkpoint, self._quantize = checkpoint, quantize

    def add_embeddings(self, crop: str) -> str:
        """Normalize the pixels, project each patch, and add the class token and the positions."""
        pixels = self.add_node("Cast", crop, to=TensorProto.FLOAT)
        pixels = self.add_node("Sub", pixels, 255 * np.array(IMAGENET_MEAN[::-1]))
        pixels = self.add_node("Div", pixels, 255 * np.array(IMAGENET_STD[::-1]))
        pixels = self.add_node("Reshape", pixels, [GRID_SIZE, PATCH_SIZE, GRID_SIZE, -1])
        pixels = self.add_node("Transpose", pixels, perm=[0, 2, 1, 3])
        patches = self.add_node("Reshape", pixels, [GRID_SIZE**2, -1])
        kernel, bias = self._read_layer("embeddings.patch_embeddings.projection")
        matrix = kernel[:, ::-1].transpose(2, 3, 1, 0).reshape(-1, EMBEDDING_WIDTH)  # RGB to BGR
        patches = self.add_node("MatMul", patches, matrix)
        positions = self._read_tensor("embeddings.position_embeddings")[0]
        patches = self.add_node("Add", patches, _resize_positions(positions[1:]) + bias)
        class_token = self._read_tensor("embeddings.cls_token")[0] + positions[:1]
        return self.add_node("Concat", class_token, patches, axis=0)

    def add_block(self, tokens: str, prefix: str) -> str:
        attended = self._add_attention(self._add_norm(tokens, f"{prefix}.norm1"), prefix)
        tokens = self._add_residual(tokens, attended, prefix, "attention.output.dense", 1)
        hidden = self._add_norm(tokens, f"{prefix}.norm2")
        hidden = self._add_linear(hidden, *self._read_layer(f"{prefix}.mlp.fc1"))
        return self._add_residual(tokens, self.add_node("Gelu", hidden), prefix, "mlp.fc2", 2)

    def _add_attention(self, tokens: str, prefix: str) -> str:
        head_width = EMBEDDING_WIDTH // HEAD_COUNT
        (query_weight, query_bias), key, value = (
            self._read_layer(f"{prefix}.attention.attention.{name}")
            for name in ("query", "key", "value")
        )
        query = query_weight / math.sqrt(head_width), query_bias / math.sqrt(head_width)
        weight, bias = map(np.concatenate, zip(query, key, value, strict=True))
        projected = self._add_linear(tokens, weight, bias)
        projected = self.add_node("Reshape", projected, [TOKEN_COUNT, 3, HEAD_COUNT, head_width])
        projected = self.add_node("Transpose", projected, perm=[1, 2, 0, 3])
        queries, keys, values = (self.add_node("Gather", projected, index) for index in range(3))
        logits = self.add_node("MatMul", queries, self.add_node("Transpose", keys, perm=[0, 2, 1]))
        heads = self.add_node("MatMul", self.add_node("Softmax", logits), values)
        heads = self.add_node("Transpose", heads, perm=[1, 0, 2])
        return self.add_node("Reshape", heads, [TOKEN_COUNT, EMBEDDING_WIDTH])

    def _add_residual(self, tokens: str, branch: str, prefix: str, layer: str, index: int) -> str:
        """Add the branch's last linear layer to `tokens`, with its layer scale folded in."""
        weight, bias = self._read_layer(f"{prefix}.{layer}")
        scale = self._read_tensor(f"{prefix}.layer_scale{index}.lambda1")
        return self.add_node(
            "Add", tokens, self._add_linear(branch, weight * scale[:, None], bias * scale)
        )

    def _add_norm(self, tokens: str, layer: str) -> str:
        weight, bias = self._read_layer(layer)
        return self.add_node("LayerNormalization", tokens, weight, bias, epsilon=LAYER_NORM_EPSILON)

    def _add_linear(self, tokens: str, weight: NDArray[Any], bias: NDArray[Any]) -> str:
        """`weight` has shape (outputs, inputs), and is quantized with one scale per output."""
        if not self._quantize:
            return self.add_node("Add", self.add_node("MatMul", tokens, weight.T), bias)
        weight_scales = np.abs(weight).max(axis=1).clip(min=1e-20) / MAX_QUANTIZED_WEIGHT
        quantized_weight = np.rint(weight.T / weight_scales).astype(np.int8)
        # onnxruntime fuses this sequence into one DynamicQuantizeMatMul.
        activations, scale, zero_point = self.add_multi_output_node(
            "DynamicQuantizeLinear", tokens, output_count=3
        )
        product = self.add_node("MatMulInteger", activations, quantized_weight, zero_point)
        product = self.add_node("Cast", product, to=TensorProto.FLOAT)
        product = self.add_node("Mul", product, self.add_node("Mul", scale, weight_scales))
        return self.add_node("Add", product, bias)

    def _read_layer(self, layer: str) -> tuple[NDArray[Any], NDArray[Any]]:
        return self._read_tensor(f"{layer}.weight"), self._read_tensor(f"{layer}.bias")

    def _read_tensor(self, name: str) -> NDArray[Any]:
        return np.asarray(self._checkpoint.get_tensor(name))


def _resize_positions(positions: NDArray[Any]) -> NDArray[Any]:
    """Resize a square grid of embeddings, shape (N * N, width), to (GRID_SIZE**2, width).

    This is torch's bicubic interpolation without `align_corners`. It uses no BLAS call, whose
    rounding would depend on the processor.
    """
    source_size = math.isqrt(len(positions))
    centers = (np.arange(GRID_SIZE) + 0.5) * source_size / GRID_SIZE - 0.5
    taps = np.floor(centers).astype(int)[:, None] + np.arange(-1, 3)
    x, a = np.abs(taps - centers[:, None]), BICUBIC_COEFFICIENT
    weights = np.where(x <= 1, ((a + 2) * x - a - 3) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a)
    grid = positions.reshape(source_size, source_size, -1)
    for _ in range(2):
        samples = grid[taps.clip(0, source_size - 1)] * weights[..., None, None]
        grid = samples.sum(axis=1).swapaxes(0, 1)
    return grid.reshape(GRID_SIZE**2, -1)
