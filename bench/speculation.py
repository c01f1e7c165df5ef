#!/usr/bin/env python3
"""Times a file of requests with each drafter, against the same file without one.

Requests are greedy unless --temperature says otherwise. The runs take turns, and each must give the
plain run's text. The time of the prompts, from a run that stops at the first token, is taken off
both sides, so a drafter's own work on the prompts counts against it.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from engines import add_paceline_options


@dataclass(frozen=True)
class Run:
    seconds: float
    tokens: int
    accepted: int
    choices: list[object]


def run_file(options: argparse.Namespace, draft: str, at_once: int, new_tokens: int) -> Run:
    lines = options.requests.read_text().splitlines()[:: options.every]
    with tempfile.TemporaryDirectory() as folder:
        stats_file = Path(folder, "stats.json")
        command = [
            *(options.paceline, "batch", options.model, "-i", "-", "-o", "-"),
            *("--draft", draft, "--max-seqs", at_once, "--max-tokens", new_tokens),
            *("--temperature", options.temperature, "--seed", 1, "--stats", stats_file),
            *shlex.split(options.paceline_flags),
        ]
        requests = "\n".join(lines).encode()
        done = subprocess.run(list(map(str, command)), input=requests, capture_output=True)
        if done.returncode != 0:
            raise SystemExit(done.stderr.decode())
        stats = json.loads(stats_file.read_text())
    choices = [json.loads(line)["choices"] for line in done.stdout.splitlines()]
    return Run(stats["seconds"], stats["generated_tokens"], stats["accepted_tokens"], choices)


def print_rows(options: argparse.Namespace, at_once: int) -> None:
    speed_ups: dict[str, list[float]] = {draft: [] for draft in options.drafts}
    gains = {}
    for _ in range(options.turns):
        prompt_seconds = run_file(options, "none", at_once, 1).seconds
        plain = run_file(options, "none", at_once, options.new_tokens)
        for draft in options.drafts:
            run = run_file(options, draft, at_once, options.new_tokens)
            if run.choices != plain.choices:
                raise SystemExit(f"--draft {draft} changed the output")
            speed_ups[draft].append(
                (plain.seconds - prompt_seconds) / (run.seconds - prompt_seconds)
            )
            gains[draft] = run.tokens / (run.tokens - run.accepted)
    for draft, ratios in speed_ups.items():
        median = statistics.median(ratios)
        print(f"| {draft} | {at_once} | {gains[draft]:.2f} | {median:.2f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_paceline_options(parser)
    add = parser.add_argument
    add("requests", type=Path, help="a JSONL file, as for `paceline batch`")
    add("--every", type=int, default=1, metavar="N", help="take every Nth line")
    add("--drafts", nargs="+", default=["lookup", "lookup,HuggingFaceTB/SmolLM2-135M-Instruct"])
    add("--at-once", type=int, nargs="+", default=[1, 16], metavar="N")
    add("--new-tokens", type=int, default=128, metavar="N")
    add("--temperature", type=float, default=0)
    add("--turns", type=int, default=3, metavar="N")
    options = parser.parse_args()
    print("| drafter | requests at once | tokens a step | speed-up |\n|---|---:|---:|---:|")
    for at_once in options.at_once:
        print_rows(options, at_once)


if __name__ == "__main__":
    main()
