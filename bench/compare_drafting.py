#!/usr/bin/env python3
"""Times a file of real requests on each engine with each of its drafters, prompts included.

Run bench/setup_peers.sh first, for the draft model too. Paceline first answers the requests. Every
run then gets those prompts as token ids, and must make as many tokens for each, greedily, so that
the work is equal. Each run has a fresh process, which remembers no earlier answer.
"""

import argparse
import json
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from compare import physical_cores
from engines import ENGINES, PEERS, EngineError, Settings, add_paceline_options
from report import OURS
from work import Work

Job = list[tuple[list[int], int]]  # Each prompt, and how many tokens to add.


TOKENIZE = """import json, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
for line in sys.stdin:
    chat = json.loads(line)["messages"]
    print(tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False))
"""


def read_job(options: argparse.Namespace) -> Job:
    def answers_of(*command: object) -> list[Any]:
        done = subprocess.run(list(map(str, command)), input=requests, capture_output=True)
        if done.returncode != 0:
            raise EngineError(done.stderr.decode())
        return [json.loads(line) for line in done.stdout.splitlines()]

    lines = [line for line in options.requests.read_bytes().splitlines() if line.strip()]
    requests = b"\n".join(lines[:: options.every])
    prompts = answers_of(PEERS / "venv" / "bin" / "python", "-c", TOKENIZE, options.model)
    greedy = ["--temperature", 0, "--max-tokens", options.new_tokens]
    results = answers_of(options.paceline, "batch", options.model, "-i", "-", *greedy)
    return [(p, r["usage"]["completion_tokens"]) for p, r in zip(prompts, results, strict=True)]


def time_job(key: str, settings: Settings, job: Job, at_once: int) -> float:
    work = Work(at_once, max(len(prompt) for prompt, _ in job), max(count for _, count in job))
    with closing(ENGINES[key](settings, work)) as engine:
        engine.generate(work.warm_up().prompts(seed=0)[:1], [8])
        start = time.perf_counter()
        made = engine.generate([prompt for prompt, _ in job], [count for _, count in job])
        seconds = time.perf_counter() - start
        if made != [count for _, count in job]:
            raise engine.failure(f"made {made} tokens, which is not what it was asked for")
        return seconds


def print_rows(options: argparse.Namespace, settings: Settings, job: Job, at_once: int) -> None:
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(options.turns):
        for drafter in options.drafts:
            for key in options.engines:
                seconds = time_job(key, replace(settings, drafter=drafter), job, at_once)
                times[ENGINES[key].name, drafter].append(seconds)
    for key in options.engines:
        name = ENGINES[key].name
        cells = (f"{median(times[name, drafter]):.1f}" for drafter in options.drafts)
        print(f"| {at_once} | {name} |", " | ".join(cells), "|")

    def best(turn: int, ours: bool) -> float:
        return min(own[turn] for (name, _), own in times.items() if (name == OURS) == ours)

    ratio = median(best(turn, False) / best(turn, True) for turn in range(options.turns))
    print(f"{at_once} at once: {ratio:.2f}x, best against best", file=sys.stderr, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_paceline_options(parser)
    add = parser.add_argument
    add("requests", type=Path, help="a JSONL file of chats, as for `paceline batch`")
    add("--every", type=int, default=1, metavar="N", help="take every Nth line")
    add("--drafts", nargs="+", default=["none", "lookup", "HuggingFaceTB/SmolLM2-135M-Instruct"])
    add("--peers", nargs="+", choices=["llama.cpp", "openvino"], default=["llama.cpp", "openvino"])
    add("--at-once", type=int, nargs="+", default=[1, 8], metavar="N")
    add("--new-tokens", type=int, default=128, metavar="N")
    add("--turns", type=int, default=3, metavar="N")
    options = parser.parse_args()
    options.engines = ["paceline", *options.peers]
    flags = shlex.split(options.paceline_flags)
    settings = Settings(options.model, physical_cores(), options.paceline, flags)
    try:
        job = read_job(options)
        prompt_tokens, new_tokens = sum(len(p) for p, _ in job), sum(count for _, count in job)
        print(
            f"Seconds for {len(job)} requests: {prompt_tokens} prompt tokens, {new_tokens} new.\n"
        )
        print("| at once | engine |", " | ".join(options.drafts), "|")
        print("|---:|---|" + "---:|" * len(options.drafts))
        for at_once in options.at_once:
            print_rows(options, settings, job, at_once)
    except (EngineError, OSError) as error:
        sys.exit(f"compare_drafting.py: {error}")


if __name__ == "__main__":
    main()
