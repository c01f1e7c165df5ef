#!/usr/bin/env python3
"""Measures what the Python package costs. After `make python`, run it with .venv/bin/python.

`LLM.generate` takes turns with `paceline batch` on the same requests. The bounds are 98% of batch's
tokens a second, as the median over the turns, and 0.2 s for `import paceline`.

The exit status is 1 if a bound is passed.
"""

import argparse
import statistics
import subprocess
import sys
import time
from contextlib import closing

from engines import BENCH, Paceline, Settings
from work import Work

PACKAGE_FOLDER = BENCH.parent / "python"
sys.path.insert(0, str(PACKAGE_FOLDER))

from paceline import LLM, SamplingParams  # noqa: E402
from paceline._command import command_path  # noqa: E402

LEAST_SHARE = 0.98
LONGEST_IMPORT_SECONDS = 0.2


def import_seconds() -> float:
    """Of a whole process, so with the interpreter's own start and exit."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import paceline"], cwd=PACKAGE_FOLDER, check=True)
    return time.perf_counter() - start


def python_speed(llm: LLM, work: Work, seed: int) -> float:
    prompts = work.prompts(seed)
    start = time.perf_counter()
    params = SamplingParams(max_tokens=work.new_tokens, temperature=0, ignore_eos=True)
    results = llm.generate(prompts, params)
    seconds = time.perf_counter() - start
    return sum(len(result.outputs[0].token_ids) for result in results) / seconds


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="default: %(default)s")
    add("--streams", type=int, default=8, help="default: %(default)s")
    add("--threads", type=int, default=2, help="default: %(default)s")
    add("--turns", type=int, default=21, help="default: %(default)s")
    args = parser.parse_args()

    importing = statistics.median(import_seconds() for _ in range(11))
    work, settings = (
        Work.streams(args.streams),
        Settings(args.model, args.threads, command_path(), []),
    )
    with (
        LLM(args.model, threads=args.threads, draft="none", prefix_cache=False) as llm,
        closing(Paceline(settings, work)) as batch,
    ):
        batch.speed(work.warm_up(), seed=0)
        python_speed(llm, work.warm_up(), seed=0)
        seeds = range(1, args.turns + 1)
        pairs = [(batch.speed(work, seed), python_speed(llm, work, seed)) for seed in seeds]
    shares = [ours / batched for batched, ours in pairs]
    batched, ours = (statistics.median(speeds) for speeds in zip(*pairs, strict=True))
    print(f"import {importing:.3f} s; batch {batched:.0f} tokens/s, Python {ours:.0f} tokens/s")
    print(f"share {statistics.median(shares):.1%}, turns {min(shares):.1%} to {max(shares):.1%}")
    return int(statistics.median(shares) < LEAST_SHARE or importing > LONGEST_IMPORT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
