"""Times transformers, with its compiled static cache, on the work of the CUDA benchmark.

python bench/cuda/transformers_peer.py 1.7B 8B --streams 1 8
"""

import argparse
import statistics
import time

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedModel

PROMPT_TOKENS = 128
NEW_TOKENS = 128

# SmolLM2-1.7B and Llama 3 8B.
SHAPES: dict[str, dict[str, int]] = {
    "1.7B": {
        "vocab_size": 49152,
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 24,
        "num_attention_heads": 32,
        "num_key_value_heads": 32,
        "tie_word_embeddings": True,
    },
    "8B": {
        "vocab_size": 128256,
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "tie_word_embeddings": False,
    },
}


def random_model(shape: str) -> PreTrainedModel:
    config = LlamaConfig(**SHAPES[shape], bos_token_id=None, eos_token_id=None, pad_token_id=0)
    with torch.device("cuda"):
        model: PreTrainedModel = AutoModelForCausalLM.from_config(config)
    model.to(torch.bfloat16).eval()
    return model


def seconds(model: PreTrainedModel, streams: int, new_tokens: int) -> float:
    """With a static cache, `generate` compiles its decoding step and replays it as a CUDA graph."""
    prompts = torch.randint(1, 1000, (streams, PROMPT_TOKENS), device="cuda")
    torch.cuda.synchronize()
    start = time.perf_counter()
    tokens = model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        max_new_tokens=new_tokens,
        do_sample=False,
        cache_implementation="static",
    )
    torch.cuda.synchronize()
    assert tokens.shape[1] == PROMPT_TOKENS + new_tokens
    return time.perf_counter() - start


def median_seconds(model: PreTrainedModel, streams: int, new_tokens: int) -> float:
    """The first two runs compile and record."""
    return statistics.median([seconds(model, streams, new_tokens) for _ in range(5)][2:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="+", choices=list(SHAPES))
    parser.add_argument("--streams", nargs="+", type=int, default=[1, 8])
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        model = random_model(shape)
        for streams in arguments.streams:
            torch.compiler.reset()
            whole = median_seconds(model, streams, 1 + NEW_TOKENS)
            step = (whole - median_seconds(model, streams, 1)) / NEW_TOKENS
            if not hasattr(model, "_compiled_call"):
                raise SystemExit("this version of transformers did not compile its decoding step")
            print(
                f"{torch.cuda.get_device_name()}, {shape}, {streams} streams: "
                f"{step * 1e3:.3f} ms a step, {streams / step:.0f} tokens/s",
                flush=True,
            )


if __name__ == "__main__":
    main()
