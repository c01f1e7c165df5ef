#!/usr/bin/env python3
"""Times `LLM.embed` beside sentence-transformers and ONNX Runtime's int8, on mixed texts.

After `make test`, which installs the former:

    .venv/bin/uv pip install --python .venv/bin/python onnxruntime
    .venv/bin/python bench/embeddings.py

Each goes from texts to vectors with the same threads. The other two sort the texts by length, and
get the batch size that is quickest for them. The bounds are twice the speed of
sentence-transformers, and ONNX Runtime's speed and least cosine. The exit status is 1 if one fails.
"""

import argparse
import functools
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

BENCH = Path(__file__).resolve().parent
sys.path.insert(0, str(BENCH.parent / "python"))

from paceline import LLM  # noqa: E402

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH_SIZES = (1, 8, 32)
PAUSE_SECONDS = 0.2  # For the last engine's threads to stop spinning.

Embed = Callable[[list[str]], Any]


def mixed_texts(count: int) -> list[str]:
    """From 4 to 200 words, as many of each doubling: queries, sentences and passages."""
    words, rng = (BENCH / "accuracy.txt").read_text().split(), random.Random(0)
    spans = ((rng.randrange(len(words) - 200), int(4 * 50 ** rng.random())) for _ in range(count))
    return [" ".join(words[first : first + length]) for first, length in spans]


class OnnxEmbedder:
    def __init__(self, threads: int, longest: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        path = hf_hub_download(ONNX_MODEL, "onnx/model_quantized.onnx")
        self.session = onnxruntime.InferenceSession(path, options)
        self.tokenizer = Tokenizer.from_file(hf_hub_download(ONNX_MODEL, "tokenizer.json"))
        self.tokenizer.enable_truncation(longest)
        self.tokenizer.enable_padding()

    def encode(self, texts: list[str], batch_size: int) -> Any:
        order = np.argsort([len(text) for text in texts])
        batches = []
        for start in range(0, len(texts), batch_size):
            batch = self.tokenizer.encode_batch([texts[i] for i in order[start:][:batch_size]])
            ids = np.array([one.ids for one in batch])
            mask = np.array([one.attention_mask for one in batch])
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            states = self.session.run(None, inputs)[0]
            batches.append((mask[:, None, :].astype(np.float32) @ states)[:, 0])
        return unit(np.concatenate(batches))[np.argsort(order)]


def unit(vectors: Any) -> Any:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def timed(embed: Embed, texts: list[str]) -> tuple[float, Any]:
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    vectors = embed(texts)
    return time.perf_counter() - start, vectors


def at_its_best(name: str, encode: Callable[..., Any], texts: list[str]) -> Embed:
    encode(texts[:8], batch_size=8)
    choices = {size: functools.partial(encode, batch_size=size) for size in BATCH_SIZES}
    best = min(choices, key=lambda size: timed(choices[size], texts)[0])
    print(f"{name} is quickest in batches of {best}")
    return choices[best]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--texts", type=int, default=256)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    texts = mixed_texts(arguments.texts)
    torch.set_num_threads(arguments.threads)
    llm = LLM(MODEL, threads=arguments.threads)

    def paceline(some: list[str]) -> Any:
        results = llm.embed(some, truncate_prompt_tokens=-1, use_tqdm=False)
        return np.array([result.outputs.embedding for result in results])

    paceline(texts)
    print(f"{len(texts)} texts of {llm.stats().prompt_tokens:,} tokens")
    peers = {
        "sentence-transformers": SentenceTransformer(MODEL, device="cpu").encode,
        "ONNX Runtime int8": OnnxEmbedder(arguments.threads, llm.max_model_len).encode,
    }
    engines = {"Paceline": paceline} | {
        name: at_its_best(name, encode, texts) for name, encode in peers.items()
    }
    turns = [
        {name: timed(embed, texts) for name, embed in engines.items()}
        for _ in range(arguments.turns)
    ]

    lead, least = {}, {}
    print("| engine | texts a second | Paceline's speed, times | mean cosine | least cosine |")
    for name in engines:
        speed = statistics.median(len(texts) / turn[name][0] for turn in turns)
        lead[name] = statistics.median(turn[name][0] / turn["Paceline"][0] for turn in turns)
        cosines = (turns[0][name][1] * turns[0]["sentence-transformers"][1]).sum(axis=1)
        least[name] = cosines.min()
        accuracy = f"{cosines.mean():.5f} | {least[name]:.5f}"
        print(f"| {name} | {speed:.0f} | {lead[name]:.2f} | {accuracy} |")
    is_quick = lead["sentence-transformers"] >= 2 and lead["ONNX Runtime int8"] >= 1
    return 0 if is_quick and least["Paceline"] >= least["ONNX Runtime int8"] else 1


if __name__ == "__main__":
    sys.exit(main())
