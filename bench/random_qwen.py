"""Writes a Q4_K_M file of random weights in the shapes of Qwen3.5-9B, with fewer layers.

    .venv/bin/python bench/random_qwen.py
    python3 bench/compare.py --model random-qwen3.5-9b --quant Q4_K_M --streams 1 8

The file goes among the peers' models. As in published Q4_K_M files, the head, attention's values
and half of the MLPs' last matrices are Q6_K, the recurrent layers' first Q5_K, and the rest Q4_K.
"""

import argparse
import math
from collections.abc import Iterator

import gguf
import numpy as np
from numpy.typing import NDArray

from engines import PEERS

Type = gguf.GGMLQuantizationType
VOCABULARY, WIDTH, MLP = 248_320, 4096, 12_288
HEADS, KV_HEADS, HEAD = 16, 4, 256
KEY_HEADS, VALUE_HEADS, SIZE, TAPS = 16, 32, 128, 4
VALUES = VALUE_HEADS * SIZE
CHANNELS = 2 * KEY_HEADS * SIZE + VALUES


def tensors_of(layer: int) -> Iterator[tuple[str, Type, tuple[int, ...]]]:
    yield "attn_norm.weight", Type.F32, (WIDTH,)
    if layer % 4 == 3:
        yield "attn_q.weight", Type.Q4_K, (2 * HEADS * HEAD, WIDTH)
        yield "attn_k.weight", Type.Q4_K, (KV_HEADS * HEAD, WIDTH)
        yield "attn_v.weight", Type.Q6_K, (KV_HEADS * HEAD, WIDTH)
        yield "attn_q_norm.weight", Type.F32, (HEAD,)
        yield "attn_k_norm.weight", Type.F32, (HEAD,)
        yield "attn_output.weight", Type.Q4_K, (WIDTH, HEADS * HEAD)
    else:
        yield "attn_qkv.weight", Type.Q5_K, (CHANNELS, WIDTH)
        yield "attn_gate.weight", Type.Q4_K, (VALUES, WIDTH)
        yield "ssm_beta.weight", Type.Q4_K, (VALUE_HEADS, WIDTH)
        yield "ssm_alpha.weight", Type.Q4_K, (VALUE_HEADS, WIDTH)
        yield "ssm_conv1d.weight", Type.F32, (CHANNELS, TAPS)
        yield "ssm_a", Type.F32, (VALUE_HEADS,)
        yield "ssm_dt.bias", Type.F32, (VALUE_HEADS,)
        yield "ssm_norm.weight", Type.F32, (SIZE,)
        yield "ssm_out.weight", Type.Q4_K, (WIDTH, VALUES)
    yield "post_attention_norm.weight", Type.F32, (WIDTH,)
    yield "ffn_gate.weight", Type.Q4_K, (MLP, WIDTH)
    yield "ffn_up.weight", Type.Q4_K, (MLP, WIDTH)
    yield "ffn_down.weight", Type.Q6_K if layer % 2 else Type.Q4_K, (WIDTH, MLP)


def random_blocks(
    kind: Type, shape: tuple[int, ...], rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Random bits, with scales that centre the weights and keep a product's size."""
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    count = math.prod(shape) // weights
    blocks = np.frombuffer(bytearray(rng.bytes(count * size)), np.uint8).reshape(count, size)
    halves = blocks.view(np.float16)
    if kind == Type.Q6_K:
        halves[:, -1] = 1 / 1400 / math.sqrt(shape[-1])
    else:
        middle = 7.5 if kind == Type.Q4_K else 15.5
        halves[:, :2] = np.array([1 / middle, 1]) / 34 / math.sqrt(shape[-1])
    return blocks.reshape(shape[0], -1)


def add_settings(writer: gguf.GGUFWriter, layers: int) -> None:
    writer.add_block_count(layers)
    writer.add_context_length(32768)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(MLP)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e7)
    writer.add_rope_dimension_count(64)
    writer.add_rope_dimension_sections([11, 11, 10, 0])
    writer.add_ssm_conv_kernel(TAPS)
    writer.add_ssm_state_size(SIZE)
    writer.add_ssm_group_count(KEY_HEADS)
    writer.add_ssm_time_step_rank(VALUE_HEADS)
    writer.add_ssm_inner_size(VALUES)
    writer.add_full_attention_interval(4)

    # Every byte, and then tokens that only fill the head.
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [chr(code) for code in (*visible, *range(256, 512 - len(visible)))] + ["ab"]
    tokens += [f"t{i}" for i in range(len(tokens), VOCABULARY - 1)] + ["<|endoftext|>"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen35")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.NORMAL] * (VOCABULARY - 1) + [gguf.TokenType.CONTROL])
    writer.add_token_merges(["a b"])
    writer.add_eos_token_id(VOCABULARY - 1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--layers", type=int, default=8, help="of 32; default: %(default)s")
    layers = parser.parse_args().layers
    path = PEERS / "models" / "random-qwen3.5-9b-Q4_K_M.gguf"
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, "qwen35")
    add_settings(writer, layers)

    tensors: list[tuple[str, Type, tuple[int, ...]]] = [
        ("token_embd.weight", Type.Q4_K, (VOCABULARY, WIDTH)),
        ("output_norm.weight", Type.F32, (WIDTH,)),
        ("output.weight", Type.Q6_K, (VOCABULARY, WIDTH)),
    ]
    for layer in range(layers):
        tensors += [(f"blk.{layer}.{name}", kind, shape) for name, kind, shape in tensors_of(layer)]
    rng = np.random.default_rng(0)
    for name, kind, shape in tensors:
        if kind == Type.F32:
            factor = -0.1 if name.endswith("ssm_a") else 1
            writer.add_tensor(name, (factor * rng.uniform(0.3, 1, shape)).astype(np.float32))
        else:
            writer.add_tensor(name, random_blocks(kind, shape, rng), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    print(path)


if __name__ == "__main__":
    main()
