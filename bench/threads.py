#!/usr/bin/env python3
"""Times Paceline with several numbers of threads, which take turns on the work of compare.py."""

import argparse
import shlex
import sys
from contextlib import ExitStack, closing
from statistics import median

from engines import EngineError, Paceline, Settings, add_paceline_options
from work import Work


def measure(work: Work, options: argparse.Namespace) -> list[list[float]]:
    """Each turn's speeds, by number of threads."""
    flags = shlex.split(options.paceline_flags)
    with ExitStack() as stack:
        engines = []
        for threads in options.threads:
            settings = Settings(options.model, threads, options.paceline, flags)
            engines.append(stack.enter_context(closing(Paceline(settings, work))))
            engines[-1].speed(work.warm_up(), seed=0)
        turns = range(1, options.turns + 1)
        return [[engine.speed(work, seed=turn) for engine in engines] for turn in turns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_paceline_options(parser)
    add = parser.add_argument
    add("--threads", type=int, nargs="+", default=[1, 2, 4, 16, 64], metavar="N")
    add("--streams", type=int, nargs="*", default=[1, 8], metavar="N")
    add("--prompts", type=int, nargs="*", default=[512], metavar="N")
    add("--turns", type=int, default=3, metavar="N")
    options = parser.parse_args()

    print(f"Speed over that with --threads {options.threads[0]}.\n")
    print("| threads |", " | ".join(map(str, options.threads[1:])), "|")
    print("|---|" + "---:|" * len(options.threads[1:]))
    works = [Work.streams(count, 32) for count in options.streams]
    for work in works + [Work.prompt(tokens) for tokens in options.prompts]:
        try:
            turns = measure(work, options)
        except (EngineError, OSError) as error:
            sys.exit(f"threads.py: {error}")
        ratios = (median(turn[i] / turn[0] for turn in turns) for i in range(1, len(turns[0])))
        print(f"| {work.name} |", " | ".join(f"{ratio:.2f}x" for ratio in ratios), "|", flush=True)


if __name__ == "__main__":
    main()
