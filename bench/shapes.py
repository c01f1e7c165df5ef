"""The published shapes of some models, as GGUF's settings and tensors.

Types follow published Q4_K_M files: the head, attention's values and half of the last matrices are
Q6_K, a recurrent layer's first is Q5_K, and the rest are Q4_K. gpt-oss has its own mix.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import gguf

Type = gguf.GGMLQuantizationType
Tensors = Iterator[tuple[str, Type, tuple[int, ...]]]


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int  # Of the slice that is written by default.
    vocabulary: int
    width: int
    heads: int
    kv_heads: int
    head: int
    mlp: int
    layer: Callable[["Shape", int], Tensors]
    settings: dict[str, object] = field(default_factory=dict)  # For the writer's add_NAME.
    experts: int = 0
    quant: str = "Q4_K_M"


def attention(shape: Shape, queries: int = 1) -> Tensors:
    heads, keys = shape.heads * shape.head, shape.kv_heads * shape.head
    yield "attn_q.weight", Type.Q4_K, (queries * heads, shape.width)
    yield "attn_k.weight", Type.Q4_K, (keys, shape.width)
    yield "attn_v.weight", Type.Q6_K, (keys, shape.width)
    yield "attn_output.weight", Type.Q4_K, (shape.width, heads)


def feed_forward(shape: Shape, layer: int) -> Tensors:
    bank, ending = ((shape.experts,), "_exps") if shape.experts else ((), "")
    last = Type.Q6_K if layer % 2 else Type.Q4_K
    if shape.experts:
        yield "ffn_gate_inp.weight", Type.F32, (shape.experts, shape.width)
    yield f"ffn_gate{ending}.weight", Type.Q4_K, (*bank, shape.mlp, shape.width)
    yield f"ffn_up{ending}.weight", Type.Q4_K, (*bank, shape.mlp, shape.width)
    yield f"ffn_down{ending}.weight", last, (*bank, shape.width, shape.mlp)


def norms(size: int, *names: str) -> Tensors:
    for name in names:
        yield f"{name}_norm.weight", Type.F32, (size,)


def llama_layer(shape: Shape, layer: int) -> Tensors:
    yield from norms(shape.width, "attn", "ffn")
    yield from attention(shape)
    yield from feed_forward(shape, layer)


def qwen3_layer(shape: Shape, layer: int) -> Tensors:
    yield from llama_layer(shape, layer)
    yield from norms(shape.head, "attn_q", "attn_k")


def qwen3_5_layer(shape: Shape, layer: int) -> Tensors:
    yield from norms(shape.width, "attn", "post_attention")
    yield from feed_forward(shape, layer)
    if layer % 4 == 3:
        yield from attention(shape, queries=2)
        yield from norms(shape.head, "attn_q", "attn_k")
        return
    heads, values, channels = 32, 4096, 8192
    yield "attn_qkv.weight", Type.Q5_K, (channels, shape.width)
    yield "attn_gate.weight", Type.Q4_K, (values, shape.width)
    yield "ssm_beta.weight", Type.Q4_K, (heads, shape.width)
    yield "ssm_alpha.weight", Type.Q4_K, (heads, shape.width)
    yield "ssm_conv1d.weight", Type.F32, (channels, 4)
    yield "ssm_a", Type.F32, (heads,)
    yield "ssm_dt.bias", Type.F32, (heads,)
    yield "ssm_out.weight", Type.Q4_K, (shape.width, values)
    yield from norms(values // heads, "ssm")


def gpt_oss_layer(shape: Shape, layer: int) -> Tensors:
    yield from norms(shape.width, "attn", "post_attention")
    yield "attn_sinks.weight", Type.F32, (shape.heads,)
    for name, kind, sides in (*attention(shape), *feed_forward(shape, layer)):
        own = Type.MXFP4 if "exps" in name else kind if kind == Type.F32 else Type.Q8_0
        yield name, own, sides
        yield name.replace("weight", "bias"), Type.F32, sides[:-1]


QWEN3_5: dict[str, object] = {
    "rope_dimension_count": 64,
    "rope_dimension_sections": [11, 11, 10, 0],
    "ssm_conv_kernel": 4,
    "ssm_state_size": 128,
    "ssm_group_count": 16,
    "ssm_time_step_rank": 32,
    "ssm_inner_size": 4096,
    "full_attention_interval": 4,
}
QWEN3: dict[str, object] = {"expert_used_count": 8}
GPT_OSS: dict[str, object] = {"expert_used_count": 4, "sliding_window": 128}
SHAPES = {
    "qwen3.5-9b": Shape("qwen35", 8, 248_320, 4096, 16, 4, 256, 12_288, qwen3_5_layer, QWEN3_5),
    "qwen3-30b-a3b": Shape("qwen3moe", 8, 151_936, 2048, 32, 4, 128, 768, qwen3_layer, QWEN3, 128),
    "gpt-oss-20b": Shape(
        "gpt-oss", 4, 201_088, 2880, 64, 8, 64, 2880, gpt_oss_layer, GPT_OSS, 32, "MXFP4"
    ),
    "llama-8b": Shape("llama", 4, 128_256, 4096, 32, 8, 128, 14_336, llama_layer),
}
