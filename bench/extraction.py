#!/usr/bin/env python3
"""Times a table of tickets turned into JSON: Paceline's one command against llama.cpp's server.

Run bench/setup_peers.sh first. Both get the same system prompt of about 600 tokens, the same schema
and the same rows, at 8 bits and temperature 0, and both start with an empty prefix cache. Loading
is not counted. llama.cpp tries each of several settings on the first rows, and then runs the whole
table with the fastest, from a client that keeps every slot busy.
"""

import argparse
import csv
import json
import random
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare import physical_cores, processor_name
from engines import EngineError, LlamaCpp, Settings, add_paceline_options
from work import Work

MAX_TOKENS = 128
PROMPT_TOKENS = 880  # Room for the rules, the schema and a ticket.
PROMPT = "Ticket: {Body}"

PRODUCTS = ["desk lamp", "kettle", "monitor", "office chair", "printer", "router", "backpack"]
NAMES = ["Ana Sousa", "Tom Becker", "Mei Lin", "Omar Haddad", "Zoe Martin", "Raj Patel"]
TROUBLES = {
    "billing": ["was charged to my card twice", "cost more than the price on the page"],
    "shipping": ["has not arrived after three weeks", "was left at the wrong address"],
    "technical": ["shows an error and will not start", "stopped working after the update"],
    "returns": ["is the wrong colour and must go back", "is too large, so I want to exchange it"],
}
CLOSINGS = ["I need this sorted out today.", "There is no hurry.", "Please write back soon."]
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "customer": {"type": "string", "maxLength": 40},
        "product": {"type": "string", "maxLength": 40},
        "order": {"type": "integer", "minimum": 0, "maximum": 99999},
        "team": {"enum": list(TROUBLES)},
        "urgent": {"type": "boolean"},
    },
    "required": ["customer", "product", "order", "team", "urgent"],
    "additionalProperties": False,
}


def make_tickets(count: int, seed: int) -> list[tuple[str, dict[str, Any]]]:
    """Each with its right answer."""
    draw = random.Random(seed)
    tickets = []
    for _ in range(count):
        name, product, team = map(draw.choice, (NAMES, PRODUCTS, list(TROUBLES)))
        order, last = draw.randrange(1000, 99999), draw.choice(CLOSINGS)
        body = f"Hello, the {product} from order {order} {draw.choice(TROUBLES[team])}."
        values = [name, product, order, team, last == CLOSINGS[0]]
        tickets.append(
            (f"{body} {last} {name}", dict(zip(SCHEMA["properties"], values, strict=True)))
        )
    return tickets


def make_rules() -> str:
    lines = ["You sort the support tickets of a shop. Copy the facts from each ticket exactly."]
    lines += [f"It goes to {team} if a product {' or '.join(t)}." for team, t in TROUBLES.items()]
    lines += ["It is urgent only if the customer needs it today. Some examples:"]
    for body, answer in make_tickets(5, seed=0):
        lines += ["", PROMPT.format(Body=body), json.dumps(answer)]
    return "\n".join(lines)


@dataclass(frozen=True)
class Run:
    seconds: float
    prompt_tokens: int
    new_tokens: int
    answers: list[Any]  # None where the JSON did not end.


def run_paceline(settings: Settings, bodies: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "in.csv").open("w", newline="") as table:
            csv.writer(table).writerows([["Body"], *([body] for body in bodies)])
        (folder / "rules.txt").write_text(make_rules())
        (folder / "schema.json").write_text(json.dumps(SCHEMA))
        command = [
            *(settings.paceline, "batch", settings.model, "--prompt", PROMPT),
            *("-i", folder / "in.csv", "-o", folder / "out.jsonl", "--stats", folder / "stats"),
            *("--system-file", folder / "rules.txt", "--json-schema", folder / "schema.json"),
            *("--temperature", 0, "--max-tokens", MAX_TOKENS, "--threads", settings.threads),
            *settings.paceline_flags,
        ]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise EngineError(f"Paceline failed\n{done.stderr}")
        stats = json.loads((folder / "stats").read_text())
        answers = [json.loads(line) for line in (folder / "out.jsonl").read_bytes().splitlines()]
    return Run(stats["seconds"], stats["prompt_tokens"], stats["generated_tokens"], answers)


class CachingLlamaCpp(LlamaCpp):
    """With its prompt cache, and any further flags."""

    def __init__(self, settings: Settings, slots: int, flags: str) -> None:
        self._flags = flags
        super().__init__(settings, Work(slots, PROMPT_TOKENS, MAX_TOKENS))

    def command(self, settings: Settings, work: Work) -> list[object]:
        command = super().command(settings, work)
        at = command.index("--cache-ram")
        return [*command[:at], *command[at + 2 :], *shlex.split(self._flags)]

    def extract(self, bodies: list[str]) -> Run:
        self._wait_until_loaded()
        start = time.perf_counter()
        with ThreadPoolExecutor(self._slots) as pool:
            replies = list(pool.map(self._ask, bodies))
        seconds = time.perf_counter() - start
        choices = [reply["choices"][0] for reply in replies]
        return Run(
            seconds,
            sum(reply["usage"]["prompt_tokens"] for reply in replies),
            sum(reply["usage"]["completion_tokens"] for reply in replies),
            [
                json.loads(c["message"]["content"]) if c["finish_reason"] == "stop" else None
                for c in choices
            ],
        )

    def _ask(self, body: str) -> Any:
        # The words that `--json-schema` adds.
        shown = "Answer in JSON that follows this schema:\n" + json.dumps(
            SCHEMA, separators=(",", ":")
        )
        request = {
            "messages": [
                {"role": "system", "content": f"{make_rules()}\n\n{shown}"},
                {"role": "user", "content": PROMPT.format(Body=body)},
            ],
            "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
            "temperature": 0,
            "max_tokens": MAX_TOKENS,
        }
        status, reply = self._request("POST", "/v1/chat/completions", json.dumps(request))
        if status != 200:
            raise self.failure(f"refused a request: {reply}")
        return reply


def run_llama_cpp(settings: Settings, setting: str, bodies: list[str]) -> Run:
    slots, _, flags = setting.partition(" ")
    with closing(CachingLlamaCpp(settings, int(slots), flags)) as server:
        return server.extract(bodies)


def best_setting(settings: Settings, options: argparse.Namespace, bodies: list[str]) -> str:
    """Every slot first reads the rules, which a long table makes up for. So a setting is judged by
    the time of one row a slot, and then of the rest at the pace of the next rows."""
    estimates: dict[str, float] = {}
    for setting in options.settings:
        slots, _, flags = setting.partition(" ")
        first = int(slots)
        tried = bodies[first : first + max(options.trial_rows, first)]
        with closing(CachingLlamaCpp(settings, first, flags)) as server:
            estimates[setting] = server.extract(bodies[:first]).seconds
            if tried:
                estimates[setting] += (
                    server.extract(tried).seconds * (len(bodies) - first) / len(tried)
                )
        print(f"llama.cpp, {setting}: about {estimates[setting]:.0f} s", file=sys.stderr)
    return min(estimates, key=estimates.__getitem__)


def table_row(name: str, run: Run, truths: list[dict[str, Any]]) -> str:
    pairs = zip(run.answers, truths, strict=True)
    right = [bool(answer) and answer[key] == truth[key] for answer, truth in pairs for key in truth]
    tokens = f"{run.prompt_tokens:,} | {run.new_tokens:,}"
    return f"| {name} | {run.seconds:.1f} | {tokens} | {sum(right) / len(right):.0%} |"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_paceline_options(parser)
    add = parser.add_argument
    add("--rows", type=int, default=200, metavar="N", help="default: %(default)s")
    add("--trial-rows", type=int, default=8, metavar="N", help="default: %(default)s")
    add(
        "--settings",
        nargs="+",
        default=["1", "4", "8", "16", "8 --flash-attn off", "4 --spec-type ngram-mod"],
        metavar="'SLOTS [FLAGS]'",
        help="of llama.cpp; default: %(default)s",
    )
    add("--threads", type=int, metavar="N", help="default: the physical cores")
    options = parser.parse_args()
    if min(options.rows, options.trial_rows) < 1:
        parser.error("--rows and --trial-rows must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    threads = options.threads or physical_cores()
    settings = Settings(
        options.model, threads, options.paceline, shlex.split(options.paceline_flags)
    )
    tickets = make_tickets(options.rows, seed=1)
    bodies, truths = [body for body, _ in tickets], [truth for _, truth in tickets]
    try:
        ours = run_paceline(settings, bodies)
        has_choice = len(options.settings) > 1
        setting = best_setting(settings, options, bodies) if has_choice else options.settings[0]
        theirs = run_llama_cpp(settings, setting, bodies)
    except (EngineError, OSError) as error:
        sys.exit(f"extraction.py: {error}")

    model = Path(options.model).name
    print(f"{model}, {options.rows} rows, {threads} threads of {processor_name()}.\n")
    print("| engine | seconds | prompt tokens | new tokens | fields right |\n|---|---|---|---|---|")
    print(table_row("Paceline", ours, truths))
    print(table_row(f"llama.cpp, `--parallel {setting}`", theirs, truths))
    print(f"\nPaceline is {theirs.seconds / ours.seconds:.2f}x as fast.")


if __name__ == "__main__":
    main()
