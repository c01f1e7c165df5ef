#!/usr/bin/env python3
"""Measures how far each precision strays from the f32 model, in Paceline and in llama.cpp.

    bench/accuracy.py --quants Q4_0 Q4_K_M --options='--weights q4' --options='--kv-type q8'

Every engine reads the same tokens of one text, and gives its 20 likeliest next tokens at each
position. The reference is Paceline with f32 weights and an f32 cache, which the tests hold to
transformers. The KL divergence from it is taken over the tokens in both lists, with all the others
as one more outcome, so it is an underestimate, for every engine alike. The logprob error is
the mean absolute one over the reference's five likeliest tokens.
"""

import argparse
import json
import math
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from heapq import nlargest
from pathlib import Path
from statistics import fmean
from typing import Any

from engines import BENCH, QUANTS, EngineError, LlamaCpp, Paceline, Settings, add_paceline_options
from work import Work

TOP = 20  # The most that the API gives.
LEAST_MASS = 1e-6  # What a sum of f32 probabilities can resolve.

Position = dict[str, float]  # Logprobs, by the token's text.


@dataclass(frozen=True)
class Scores:
    positions: list[Position]
    mebibytes: int


def divergence(reference: Position, other: Position) -> float:
    shared = [(logprob, other[token]) for token, logprob in reference.items() if token in other]
    rest, other_rest = (
        max(1 - sum(math.exp(pair[side]) for pair in shared), LEAST_MASS) for side in (0, 1)
    )
    return sum(math.exp(p) * (p - q) for p, q in shared) + rest * math.log(rest / other_rest)


def logprob_error(reference: Position, other: Position) -> float:
    """A token that `other` does not list counts as its least likely."""
    least = min(other.values())
    return fmean(
        abs(reference[token] - other.get(token, least)) for token in likeliest(reference, 5)
    )


def likeliest(position: Position, count: int) -> list[str]:
    return nlargest(count, position, key=position.__getitem__)


def table_row(name: str, reference: Scores, scores: Scores) -> str:
    pairs = list(zip(reference.positions, scores.positions, strict=True))
    kl = fmean(divergence(*pair) for pair in pairs)
    error = fmean(logprob_error(*pair) for pair in pairs)
    same = fmean(likeliest(a, 1) == likeliest(b, 1) for a, b in pairs)
    return f"| {name} | {scores.mebibytes:,} | {kl:.5f} | {error:.4f} | {same:.1%} |"


def plain_tokens(position: Position) -> Position:
    """Engines spell special tokens and parts of characters differently, so those go unnamed."""
    return {
        token: logprob
        for token, logprob in position.items()
        if token and token.isascii() and not token.startswith(("<|", "bytes:"))
    }


def score_with_paceline(settings: Settings, tokens: list[int]) -> Scores:
    with closing(Paceline(settings, Work.prompt(len(tokens)))) as engine:
        (answer,) = engine.exchange(
            [{"prompt": tokens, "max_tokens": 0, "echo": True, "logprobs": TOP}]
        )
        size = re.search(r"weights \((\d+) MiB\)", engine.log())
        if "error" in answer or not size:
            raise engine.failure(f"did not score the text: {answer.get('error')}")
    tops = answer["choices"][0]["logprobs"]["top_logprobs"][1:]
    # The text's own token is listed too, however unlikely.
    listed = ({token: top[token] for token in likeliest(top, TOP)} for top in tops)
    return Scores([plain_tokens(top) for top in listed], int(size[1]))


def read_llama_cpp_position(top: list[dict[str, Any]]) -> Position:
    """By bytes, since its text drops an unfinished character, and then equals another token's."""
    return plain_tokens(
        {bytes(entry["bytes"]).decode("latin-1"): entry["logprob"] for entry in top}
    )


def score_with_llama_cpp(settings: Settings, tokens: list[int]) -> Scores:
    """Its server scores no prompt, so it is given each prefix in turn, with the last cached."""
    positions = []
    with closing(LlamaCpp(settings, Work.prompt(len(tokens)))) as engine:
        for end in range(1, len(tokens)):
            # The draw is held to a plain token, because part of a character comes with no logprobs.
            request = {"prompt": tokens[:end], "n_predict": 1, "n_probs": TOP, "cache_prompt": True}
            answer = engine.complete(request | {"temperature": 0, "logit_bias": [["a", 1000]]})
            top = answer["completion_probabilities"][0]["top_logprobs"]
            positions.append(read_llama_cpp_position(top))
    return Scores(positions, settings.gguf_file().stat().st_size >> 20)


def read_tokens(options: argparse.Namespace) -> list[int]:
    command = [options.paceline, "tokenize", options.model]
    done = subprocess.run(
        command, input=options.text.read_bytes(), capture_output=True, check=False
    )
    if done.returncode != 0:
        raise EngineError(done.stderr.decode(errors="replace"))
    tokens: list[int] = json.loads(done.stdout)[: options.tokens]
    if len(tokens) < 2:
        raise EngineError("--text and --tokens must give at least 2 tokens")
    return tokens


def table(options: argparse.Namespace) -> Iterator[str]:
    common = shlex.split(options.paceline_flags)
    settings = Settings(options.model, options.threads, options.paceline, common)

    def with_flags(flags: str) -> Settings:
        return replace(settings, paceline_flags=common + shlex.split(flags))

    tokens = read_tokens(options)
    reference = score_with_paceline(with_flags("--weights f32 --kv-type f32"), tokens)
    yield f"{Path(options.model).name} against f32, over {len(tokens):,} tokens.\n"
    yield "| engine | weights, MiB | mean KL divergence | mean logprob error | same first choice |"
    yield "| --- | ---: | ---: | ---: | ---: |"
    for flags in options.options:
        yield table_row(
            f"Paceline, `{flags}`", reference, score_with_paceline(with_flags(flags), tokens)
        )
    for quant in options.quants:
        on_file = replace(settings, quant=quant)
        yield table_row(f"Paceline, {quant}", reference, score_with_paceline(on_file, tokens))
        yield table_row(f"llama.cpp, {quant}", reference, score_with_llama_cpp(on_file, tokens))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_paceline_options(parser)
    add = parser.add_argument
    add(
        "--options",
        action="append",
        default=[],
        metavar="TEXT",
        help="a row of Paceline's; repeat it",
    )
    add("--quants", nargs="+", choices=QUANTS, default=[], help="GGUF files, for both engines")
    add("--text", type=Path, default=BENCH / "accuracy.txt", metavar="FILE")
    add("--tokens", type=int, default=1000, metavar="N", help="the most; default: %(default)s")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    options = parser.parse_args()
    if not options.options and not options.quants:
        options.options, options.quants = ["--weights q8", "--weights q4"], QUANTS
    return options


def main() -> None:
    try:
        for line in table(parse_options()):
            print(line, flush=True)
    except (EngineError, OSError) as error:
        sys.exit(f"accuracy.py: {error}")


if __name__ == "__main__":
    main()
