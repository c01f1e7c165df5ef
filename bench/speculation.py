#!/usr/bin/env python3
"""Times a file of requests with each drafter, against the same file without one.

Requests are greedy unless --temperature says otherwise. The runs take turns, and each must give the
plain run's text. The time of the prompts, from a run that stops at the first token, is taken off
both sides, so a drafter's own work on the prompts counts against it.

The drafter `wrong:FOLDER` is that model with its logits negated: as dear as it, and never right.
"""

import argparse
import json
import shlex
import shutil
import statistics
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from engines import add_paceline_options

# Spec-Bench counts MT-Bench's categories as one task.
CONVERSATION = (
    "writing",
    "roleplay",
    "reasoning",
    "math",
    "coding",
    "extraction",
    "stem",
    "humanities",
)


@dataclass(frozen=True)
class Run:
    seconds: float
    tokens: int
    accepted: int
    choices: list[object]


def run_lines(
    options: argparse.Namespace, lines: list[str], draft: str, at_once: int, new_tokens: int
) -> Run:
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


def measure(
    options: argparse.Namespace, lines: list[str], drafts: list[str], at_once: int
) -> list[str]:
    """A table's cell for each drafter."""
    speed_ups: dict[str, list[float]] = defaultdict(list)
    gains = {}
    for _ in range(options.turns):
        prompts = run_lines(options, lines, "none", at_once, 1).seconds
        plain = run_lines(options, lines, "none", at_once, options.new_tokens)
        for draft in drafts:
            run = run_lines(options, lines, draft, at_once, options.new_tokens)
            if run.choices != plain.choices:
                raise SystemExit(f"--draft {draft} changed the output")
            speed_ups[draft].append((plain.seconds - prompts) / (run.seconds - prompts))
            gains[draft] = run.tokens / (run.tokens - run.accepted)
    return [f"{gains[draft]:.2f}, {statistics.median(speed_ups[draft]):.2f}x" for draft in drafts]


def by_kind(lines: list[str], count: int) -> dict[str, list[str]]:
    """`count` lines of each kind, evenly spread. A kind is what an id has before its last dash."""
    kinds: dict[str, list[str]] = defaultdict(list)
    for line in lines:
        kind = str(json.loads(line).get("id", "")).rpartition("-")[0]
        kinds["conversation" if kind in CONVERSATION else kind].append(line)
    return {kind: own[:: max(1, len(own) // count)][:count] for kind, own in kinds.items()}


def make_wrong_model(source: Path, folder: Path) -> str:
    """Flips the sign of the final norm in a copy of a model's folder."""
    shutil.copytree(source, folder)
    data = bytearray((folder / "model.safetensors").read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    norm = json.loads(data[8:start])["model.norm.weight"]
    first, end = (start + offset for offset in norm["data_offsets"])
    size = (end - first) // norm["shape"][0]
    for sign in range(first + size - 1, end, size):
        data[sign] ^= 0x80
    (folder / "model.safetensors").write_bytes(data)
    return str(folder)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_paceline_options(parser)
    add = parser.add_argument
    add("requests", type=Path, help="a JSONL file, as for `paceline batch`")
    add("--every", type=int, default=1, metavar="N", help="take every Nth line")
    add("--by-kind", type=int, metavar="N", help="a row for each kind, of at least N requests")
    add("--drafts", nargs="+", default=["lookup", "lookup,HuggingFaceTB/SmolLM2-135M-Instruct"])
    add("--at-once", type=int, nargs="+", default=[1, 16], metavar="N")
    add("--new-tokens", type=int, default=128, metavar="N")
    add("--temperature", type=float, default=0)
    add("--turns", type=int, default=3, metavar="N")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    text = options.requests.read_text(encoding="utf-8-sig")
    lines = [line for line in text.split("\n") if line.strip()][:: options.every]
    print("Tokens a step, and speed-up.\n")
    print("| at once | task |", " | ".join(options.drafts), "|")
    print("|---:|---|" + "---:|" * len(options.drafts))
    with tempfile.TemporaryDirectory() as scratch:
        drafts = [
            make_wrong_model(Path(draft.removeprefix("wrong:")), Path(scratch, str(index)))
            if draft.startswith("wrong:")
            else draft
            for index, draft in enumerate(options.drafts)
        ]
        for at_once in options.at_once:
            tasks = (
                by_kind(lines, max(options.by_kind, at_once)) if options.by_kind else {"all": lines}
            )
            for task, own in tasks.items():
                cells = measure(options, own, drafts, at_once)
                print(f"| {at_once} | {task} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
