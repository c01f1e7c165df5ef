"""Writes a GGUF of random weights in a published model's shapes, with fewer layers.

    .venv/bin/python bench/random_model.py qwen3.5-9b
    python3 bench/compare.py --model random-qwen3.5-9b --quant Q4_K_M --streams 1 8

The file goes among the peers' models.
"""

import argparse
import math

import gguf
import numpy as np
from numpy.typing import NDArray

from engines import PEERS
from shapes import SHAPES, Shape, Type

# Where a block keeps its scale, in halves; and how much greater a second one centres its weights.
SCALE_PLACES = {Type.Q6_K: -1, Type.Q3_K: -1, Type.Q2_K: -2}
CENTRES = {Type.Q2_K: 1.5, Type.Q4_K: 7.5, Type.Q5_K: 15.5}


def random_blocks(
    kind: Type, sides: tuple[int, ...], size: float, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Random bits, with scales that centre the weights and give them a deviation of `size`."""
    weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    count = math.prod(sides) // weights
    words = rng.bit_generator.random_raw(-(-count * block_bytes // 8))
    blocks = np.asarray(words).view(np.uint8)[: count * block_bytes].reshape(count, block_bytes)

    def set_scales(some: NDArray[np.uint8], scale: float) -> None:
        if kind == Type.MXFP4:
            some[:, 0] = 128 + round(math.log2(scale))
            return
        place = SCALE_PLACES.get(kind, 0)
        some.view(np.float16)[:, place] = scale
        if kind in CENTRES:
            some.view(np.float16)[:, place + 1] = scale * CENTRES[kind]

    set_scales(blocks[:256], 1)
    set_scales(blocks, size / float(gguf.dequantize(blocks[:256], kind).std()))
    return blocks.reshape(*sides[:-1], -1)


def random_floats(
    name: str, sides: tuple[int, ...], rng: np.random.Generator
) -> NDArray[np.float32]:
    if "gate_inp.weight" in name:
        return rng.normal(0, sides[-1] ** -0.5, sides).astype(np.float32)
    factor = -0.1 if name.endswith("ssm_a") else 0.01 if name.endswith("bias") else 1
    return (factor * rng.uniform(0.3, 1, sides)).astype(np.float32)


def add_settings(writer: gguf.GGUFWriter, shape: Shape, layers: int) -> None:
    settings = {
        "block_count": layers,
        "context_length": 65536,
        "embedding_length": shape.width,
        "feed_forward_length": shape.mlp,
        "head_count": shape.heads,
        "head_count_kv": shape.kv_heads,
        "key_length": shape.head,
        "value_length": shape.head,
        "layer_norm_rms_eps": 1e-6,
        "rope_freq_base": 1e6,
    }
    if shape.experts:
        settings |= {"expert_count": shape.experts, "expert_feed_forward_length": shape.mlp}
    for name, value in (settings | shape.settings).items():
        getattr(writer, f"add_{name}")(value)

    # Every byte, and then tokens that only fill the head.
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [chr(code) for code in (*visible, *range(256, 512 - len(visible)))] + ["ab"]
    tokens += [f"t{i}" for i in range(len(tokens), shape.vocabulary - 1)] + ["<|endoftext|>"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.NORMAL] * (len(tokens) - 1) + [gguf.TokenType.CONTROL])
    writer.add_token_merges(["a b"])
    writer.add_eos_token_id(len(tokens) - 1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--layers", type=int, help="default: 4 to 8")
    parser.add_argument("--type", help="one type, such as IQ3_S, for every matrix")
    options = parser.parse_args()
    shape = SHAPES[options.shape]
    layers = options.layers or shape.layers
    path = PEERS / "models" / f"random-{options.shape}-{options.type or shape.quant}.gguf"
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, shape.architecture, use_temp_file=True)
    add_settings(writer, shape, layers)

    ends = (Type.Q8_0, Type.Q8_0) if shape.width % 256 else (Type.Q4_K, Type.Q6_K)
    tensors: list[tuple[str, Type, tuple[int, ...]]] = [
        ("token_embd.weight", ends[0], (shape.vocabulary, shape.width)),
        ("output_norm.weight", Type.F32, (shape.width,)),
        ("output.weight", ends[1], (shape.vocabulary, shape.width)),
    ]
    for i in range(layers):
        tensors += [(f"blk.{i}.{name}", kind, sides) for name, kind, sides in shape.layer(shape, i)]
    rng = np.random.default_rng(0)
    for name, usual, sides in tensors:
        if usual == Type.F32:
            writer.add_tensor(name, random_floats(name, sides, rng))
            continue
        kind = getattr(Type, options.type) if options.type else usual
        # As in a trained model, a token outweighs what all tokens have in common. So rows differ
        # in their experts.
        size = 1 if name == "token_embd.weight" else sides[-1] ** -0.5
        writer.add_tensor(name, random_blocks(kind, sides, size, rng), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    print(path)


if __name__ == "__main__":
    main()
