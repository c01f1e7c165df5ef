#!/usr/bin/env python3
"""Times a file of requests with each drafter, against the same requests without one.

After `make python`, run it with .venv/bin/python. Each side is an engine in this one process.
The side that has made the fewest tokens runs next, for a tenth of a second or one step, so all meet
the same drift of the machine. `--drafts none` adds a second plain side, which shows what noise is
left. Every side must give the plain side's tokens.

A cell has the tokens that a request gains in a step, and the speed-up over the whole time, prompts
included. In brackets is the speed-up of the time from a request's first token to its last, summed
over the requests. No round reuses another's prefixes or remembered text.

The drafter `wrong:FOLDER` is that model with its logits negated: as dear as it, and never right.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict, deque
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

from paceline import EngineArgs, LLMEngine, SamplingParams

SLICE_SECONDS = 0.1
# An engine's threads spin for a millisecond after its last step.
PAUSE_SECONDS = 0.002
# Spec-Bench counts MT-Bench's categories as one task.
CONVERSATION = {"writing", "roleplay", "reasoning", "math", "coding", "extraction", "stem"}
CONVERSATION |= {"humanities"}

Line = dict[str, Any]


@dataclass
class Run:
    seconds: float = 0
    decoding_seconds: float = 0
    tokens: int = 0
    accepted: int = 0

    def __add__(self, other: "Run") -> "Run":
        return Run(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


class Side:
    """One engine's way through some requests."""

    def __init__(
        self, engine: LLMEngine, lines: list[Line], at_once: int, params: SamplingParams
    ) -> None:
        self.engine = engine
        self.waiting = deque(enumerate(lines))
        self.running: set[str] = set()
        self.at_once = at_once
        self.params = params
        self.run = Run()
        self.answers: dict[str, list[int]] = {}

    def is_done(self) -> bool:
        return not self.waiting and not self.running

    def step(self) -> None:
        while self.waiting and len(self.running) < self.at_once:
            number, line = self.waiting.popleft()
            prompt = line.get("prompt") or line["messages"]
            self.engine.add_request(str(number), prompt, self.params)
            self.answers[str(number)] = []
            self.running.add(str(number))
        streams = sum(bool(self.answers[number]) for number in self.running)
        start = time.perf_counter()
        outputs = self.engine.step()
        seconds = time.perf_counter() - start
        self.run.seconds += seconds
        self.run.decoding_seconds += seconds * streams
        for output in outputs:
            tokens = list(output.outputs[0].token_ids)
            self.run.tokens += len(tokens) - len(self.answers[output.request_id])
            self.answers[output.request_id] = tokens
            if output.finished:
                self.running.remove(output.request_id)
            if output.finished and output.metrics:
                self.run.accepted += output.metrics.accepted_draft_tokens


def race(sides: list[Side]) -> list[Run]:
    while running := [side for side in sides if not side.is_done()]:
        side = min(running, key=lambda side: (side.run.tokens, side.run.seconds))
        time.sleep(PAUSE_SECONDS)
        until = side.run.seconds + SLICE_SECONDS
        while side.run.seconds < until and not side.is_done():
            side.step()
    if any(side.answers != sides[0].answers for side in sides):
        raise SystemExit("a drafter changed the output")
    return [side.run for side in sides]


def table_row(at_once: int, task: str, rounds: list[list[Run]]) -> str:
    """Each round has the plain side's run first."""
    cells = [str(at_once), task, f"{statistics.median(runs[0].seconds for runs in rounds):.1f}"]
    for side in range(1, len(rounds[0])):
        pairs = [(runs[0], runs[side]) for runs in rounds]
        total = sum((own for _, own in pairs), Run())
        whole = statistics.median(plain.seconds / own.seconds for plain, own in pairs)
        cells.append(f"{total.tokens / (total.tokens - total.accepted):.2f}, {whole:.2f}x")
        if all(own.decoding_seconds for _, own in pairs):
            ratios = (plain.decoding_seconds / own.decoding_seconds for plain, own in pairs)
            cells[-1] += f" ({statistics.median(ratios):.2f}x)"
    return f"| {' | '.join(cells)} |"


def by_kind(lines: list[Line], count: int) -> dict[str, list[Line]]:
    """`count` lines of each kind, evenly spread. A kind is what an id has before its last dash."""
    kinds: dict[str, list[Line]] = defaultdict(list)
    for line in lines:
        kind = str(line.get("id", "")).rpartition("-")[0]
        kinds["conversation" if kind in CONVERSATION else kind].append(line)
    return {kind: spread(own, count) for kind, own in kinds.items()}


def spread(lines: list[Line], count: int) -> list[Line]:
    count = min(count, len(lines))
    return [lines[index * len(lines) // count] for index in range(count)]


def choose_tasks(options: argparse.Namespace, at_once: int) -> dict[str, list[Line]]:
    text = options.requests.read_text(encoding="utf-8-sig")
    lines = [json.loads(line) for line in text.split("\n") if line.strip()][:: options.every]
    if options.by_kind:
        kinds = by_kind(lines, max(options.by_kind, at_once))
        return {kind: kinds[kind] for kind in options.kinds or kinds}
    return {"all": spread(lines, max(options.count or len(lines), at_once))}


def measure(options: argparse.Namespace, engines: list[LLMEngine], at_once: int) -> None:
    params = SamplingParams(temperature=options.temperature, max_tokens=options.new_tokens, seed=1)
    tasks = choose_tasks(options, at_once)
    totals = [[Run()] * len(engines)] * options.turns
    for task, lines in tasks.items():
        rounds = []
        for turn in range(options.turns):
            salted = replace(params, cache_salt=f"{at_once} at once, round {turn}")
            rounds.append(race([Side(engine, lines, at_once, salted) for engine in engines]))
            totals[turn] = [a + b for a, b in zip(totals[turn], rounds[turn], strict=True)]
        print(table_row(at_once, task, rounds), flush=True)
    if len(tasks) > 1:
        print(table_row(at_once, "all", totals), flush=True)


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


def load_engine(options: argparse.Namespace, draft: str) -> LLMEngine:
    with tempfile.TemporaryDirectory() as scratch:
        if draft.startswith("wrong:"):
            draft = make_wrong_model(Path(draft.removeprefix("wrong:")), Path(scratch, "wrong"))
        return LLMEngine.from_engine_args(replace(EngineArgs.from_cli_args(options), draft=draft))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("requests", type=Path, help="a JSONL file of `messages` or `prompt`s, as for `batch`")
    add("--every", type=int, default=1, metavar="N", help="take every Nth line")
    add("--count", type=int, metavar="N", help="take N lines, or as many as run at once")
    add("--by-kind", type=int, metavar="N", help="a row for each kind, of at least N requests")
    add("--kinds", nargs="+", metavar="KIND", help="only these of them")
    add("--drafts", nargs="+", default=["lookup", "lookup,HuggingFaceTB/SmolLM2-135M-Instruct"])
    add("--at-once", type=int, nargs="+", default=[1, 4, 16], metavar="N")
    add("--new-tokens", type=int, default=128, metavar="N")
    add("--temperature", type=float, default=0)
    add("--turns", type=int, default=1, metavar="N", help="rounds, of which the median is given")
    EngineArgs.add_cli_args(parser.add_argument_group("every side's engine"))
    parser.set_defaults(model="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    engines = [load_engine(options, draft) for draft in ["none", *options.drafts]]
    print("| at once | task | plain, s |", " | ".join(options.drafts), "|")
    print("|---:|---|---:|" + "---:|" * len(options.drafts))
    for at_once in options.at_once:
        measure(options, engines, at_once)


if __name__ == "__main__":
    main()
