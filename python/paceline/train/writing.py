"""Fills the corpus in rounds: prompts, their answers, and the target's states for both."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing

import torch

from .corpus import Corpus, Text
from .engine import Engine
from .errors import TrainingError
from .prompts import Prompts
from .target import Target, shared_length

# Many short answers teach more than a few long ones.
LONGEST_ANSWER = 160
ANSWER_TEMPERATURE = 0.7
HELD_OUT_EVERY = 12
MOST_HELD_OUT = 24
FIRST_ROUND = 8
LARGEST_ROUND = {"cpu": 96, "cuda": 512}
LARGEST_CORPUS = 32 << 30
SPARE_DISK = 4 << 30


def write_texts(
    corpus: Corpus, target: Target, prompts: Prompts, seconds: float, threads: int | None
) -> Iterator[None]:
    """Adds texts for about this long, and yields after each round."""
    deadline = time.monotonic() + seconds
    if not _round_size(corpus, target, seconds):
        return
    with closing(_start_engine(target, threads)) as engine:
        while count := _round_size(corpus, target, deadline - time.monotonic()):
            began = time.monotonic()
            numbers = range(corpus.prompts_used, corpus.prompts_used + count)
            texts = _answer(corpus, target, engine, prompts.take(engine, numbers))
            if not texts:
                break
            corpus.add(texts, time.monotonic() - began, numbers.stop)
            yield
    if not corpus.training:
        raise TrainingError("the model writes only one prompt: give some with --prompts")


def _round_size(corpus: Corpus, target: Target, seconds: float) -> int:
    if not corpus.training:
        return FIRST_ROUND
    if corpus.size > LARGEST_CORPUS or shutil.disk_usage(corpus.folder).free < SPARE_DISK:
        return 0
    affordable = int(seconds * corpus.prompts_used / corpus.seconds)
    # The rate is known only roughly at first.
    count = min(affordable, 6 * corpus.prompts_used, LARGEST_ROUND[target.device.type])
    return count if count >= FIRST_ROUND else 0


def _start_engine(target: Target, threads: int | None) -> Engine:
    options = ["--max-seqs", str(LARGEST_ROUND[target.device.type])]
    if threads:
        options += ["--threads", str(threads)]
    if target.device.type == "cuda":
        # A small pool leaves PyTorch room on the card.
        engine = Engine(target.name, [*options, "--device", "cuda", "--kv-memory", "4GiB"])
        try:
            engine.complete([{"prompt": [0], "max_tokens": 1}])
            return engine
        except TrainingError:
            # Most builds have no CUDA back end.
            engine.close()
    return Engine(target.name, options)


def _answer(corpus: Corpus, target: Target, engine: Engine, prompts: list[list[int]]) -> list[Text]:
    chosen = _hold_out(corpus, prompts)
    if not chosen:
        return []
    requests = [
        {
            "prompt": prompt,
            "min_tokens": 4,
            "max_tokens": LONGEST_ANSWER,
            # Acceptance is measured on greedy text; sampled text is more varied to learn from.
            "temperature": 0 if held_out else ANSWER_TEMPERATURE,
            "repetition_penalty": 1,
            "seed": corpus.prompts_used + i,
        }
        for i, (prompt, held_out) in enumerate(chosen)
    ]
    answers = [choice["token_ids"] for choice in engine.complete(requests)]
    texts = [prompt + answer for (prompt, _), answer in zip(chosen, answers, strict=True)]
    own_start = shared_length(prompts)
    return [
        Text(torch.tensor(tokens), states, own_start, len(prompt), held_out)
        for tokens, states, (prompt, held_out) in zip(
            texts, target.read(texts), chosen, strict=True
        )
    ]


def _hold_out(corpus: Corpus, prompts: list[list[int]]) -> list[tuple[list[int], bool]]:
    """The prompts to answer, and whether each is held out. No prompt is ever on both sides."""
    trained = {text.prompt() for text in corpus.training}
    held = {text.prompt() for text in corpus.held_out}
    chosen = []
    for prompt in prompts:
        if (key := tuple(prompt)) in held:
            continue
        is_due = len(held) < MOST_HELD_OUT and len(held) * HELD_OUT_EVERY <= len(trained)
        held_out = is_due and key not in trained
        (held if held_out else trained).add(key)
        chosen.append((prompt, held_out))
    return chosen
