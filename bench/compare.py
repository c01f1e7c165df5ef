#!/usr/bin/env python3
"""Times Paceline beside llama.cpp and OpenVINO GenAI, with 8-bit weights unless told otherwise.

Run bench/setup_peers.sh first. For each row every engine is started and warmed, and then they take
turns on the same random token ids: greedy, EOS ignored, no prefix cache, no speculation. All are
timed from outside their process, and loading is not counted. Streams have a 16-token prompt, and
their speed is new tokens over the whole time. A prompt's speed is its own tokens a second.
"""

import argparse
import os
import shlex
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

from engines import ENGINES, QUANTS, Engine, EngineError, Settings, add_paceline_options
from report import OURS, Row, Sections, markdown_table, ratio_text, svg_chart
from work import Work

# Long enough for the last engine's threads to stop spinning.
SETTLE_SECONDS = 0.3

# The table of docs/performance.md.
PUBLISHED = [
    "--model random-qwen3-30b-a3b --quant Q4_K_M --streams 1 8 --prompts 512 4096",
    "--model random-gpt-oss-20b --quant MXFP4 --streams 1 8 --prompts 512",
    "--model random-qwen3.5-9b --quant Q4_K_M --streams 1 8 --prompts 512",
    "--streams 1 8 --prompts 512",
]


def without_distant_peers(engines: list[Engine], speeds: dict[str, float]) -> list[Engine]:
    """A peer under half the other's speed cannot set the ratio, and takes most of the time."""
    best = max((speed for name, speed in speeds.items() if name != OURS), default=0.0)
    return [e for e in engines if e.name == OURS or speeds[e.name] >= best / 2]


def measure(work: Work, settings: Settings, options: argparse.Namespace) -> Row:
    row = Row(work.name)
    with ExitStack() as stack:
        engines = []
        for key in options.engines:
            engines.append(stack.enter_context(closing(ENGINES[key](settings, work))))
            engines[-1].speed(work.warm_up(), seed=0)
        for turn in range(1, options.turns + 1):
            speeds = {}
            for engine in engines:
                time.sleep(SETTLE_SECONDS)
                speeds[engine.name] = engine.speed(work, seed=turn)
            row.turns.append(speeds)
            figures = ", ".join(f"{name} {speed:.1f}" for name, speed in speeds.items())
            print(f"{work.name}, turn {turn}: {figures}", file=sys.stderr)
            if turn == 1 and not options.every_turn:
                engines = without_distant_peers(engines, speeds)
            engines = engines[1:] + engines[:1]  # Nobody always goes first.
    print(f"{work.name}: {ratio_text(row) or 'done'}", file=sys.stderr)
    return row


def physical_cores() -> int:
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return len({Path(siblings.format(cpu)).read_text() for cpu in os.sched_getaffinity(0)})


def processor_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return os.uname().machine


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_paceline_options(parser)
    add = parser.add_argument
    add("--streams", type=int, nargs="+", default=[], metavar="N", help="default: 1 4 8 16")
    add("--prompts", type=int, nargs="+", default=[], metavar="N", help="default: 512 4096")
    add("--new-tokens", type=int, metavar="N", help="of each stream; default: 64, or 96 for one")
    add("--quant", help=f"run Paceline and llama.cpp on this GGUF file: {', '.join(QUANTS)}")
    add(
        "--weights",
        choices=["q8", "q4"],
        help="run Paceline from safetensors; q4 meets Q4_0, or --quant, and OpenVINO's int4",
    )
    add("--isa", choices=["avx2"], help="hold Paceline and llama.cpp to this instruction set")
    add("--engines", nargs="+", choices=list(ENGINES), help="default: all that can take part")
    add("--turns", type=int, default=3, metavar="N", help="default: %(default)s")
    add(
        "--every-turn", action="store_true", help="keep a peer that is under half the other's speed"
    )
    add("--threads", type=int, default=physical_cores(), metavar="N", help="default: the cores")
    add("--published", action="store_true", help="the models and rows of docs/performance.md")
    add("--chart", type=Path, metavar="FILE.svg", help="also draw the table")
    options = parser.parse_args(arguments)
    if min(options.turns, *options.streams, *options.prompts, 1) < 1:
        parser.error("--turns, --streams and --prompts must be at least 1")
    if options.new_tokens is not None and options.new_tokens < 2:
        parser.error("--new-tokens must be at least 2")
    if options.published and (options.quant or options.isa):
        parser.error("--published cannot go with --quant or --isa")
    if options.isa and "openvino" in (options.engines or []):
        parser.error("--isa cannot hold OpenVINO to an instruction set")
    if not options.engines:
        same_file = options.quant and not options.weights
        options.engines = ["paceline", "llama.cpp"] if same_file or options.isa else list(ENGINES)
    if not options.streams and not options.prompts:
        options.streams, options.prompts = [1, 4, 8, 16], [512, 4096]
    return options


def measure_section(options: argparse.Namespace) -> Sections:
    settings = Settings(
        options.model,
        options.threads,
        options.paceline,
        shlex.split(options.paceline_flags),
        options.quant,
        options.weights,
        options.isa,
    )
    works = [Work.streams(count, options.new_tokens) for count in options.streams]
    works += [Work.prompt(tokens) for tokens in options.prompts]
    heading = ", ".join(filter(None, [Path(options.model).name, settings.precision, settings.isa]))
    return {heading: [measure(work, settings, options) for work in works]}


def options_of_sections(arguments: list[str]) -> list[argparse.Namespace]:
    common = [word for word in arguments if word != "--published"]
    own = PUBLISHED if parse_options(arguments).published else [""]
    return [parse_options(common + more.split()) for more in own]


def main() -> None:
    options = parse_options(sys.argv[1:])
    sections: Sections = {}
    try:
        for section in options_of_sections(sys.argv[1:]):
            sections |= measure_section(section)
    except (EngineError, OSError) as error:
        sys.exit(f"compare.py: {error}")

    names = [ENGINES[key].name for key in options.engines]
    title = f"Tokens a second on {options.threads} threads of {processor_name()}"
    print(f"{title}. Medians of {options.turns} turns.\n")
    print(markdown_table(sections, names))
    if options.chart:
        options.chart.write_text(svg_chart(sections, names, title))


if __name__ == "__main__":
    main()
