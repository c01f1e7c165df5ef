#!/usr/bin/env python3
"""Times a long prompt on a new server: computed, computed and saved, and read from disk."""

import argparse
import os
import shlex
import tempfile
import time
from pathlib import Path
from statistics import median

from engines import add_paceline_options
from server_process import ServerProcess
from work import Work


def first_token(options: argparse.Namespace, prompt: list[int], *flags: object) -> float:
    """Seconds, without those that the server takes to start."""
    own_flags = shlex.split(options.paceline_flags)
    with ServerProcess(options.paceline, options.model, *own_flags, *flags) as server:
        start = time.perf_counter()
        server.json("/v1/completions", {"prompt": prompt, "max_tokens": 1})
        seconds = time.perf_counter() - start
        server.process.terminate()
        server.process.wait()
    return seconds


def drop_from_memory(files: list[Path]) -> None:
    """So that they come from the disk, and not from the system's cache of it."""
    for path in files:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def take_turn(options: argparse.Namespace, seed: int) -> dict[str, float]:
    (prompt,) = Work.prompt(options.tokens).prompts(seed)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        disk = ["--prefix-cache-dir", folder]
        times = {
            "computed": first_token(options, prompt),
            "computed and saved": first_token(options, prompt, *disk),
            "read from the system's cache": first_token(options, prompt, *disk),
        }
        if hasattr(os, "posix_fadvise"):
            drop_from_memory(list(Path(folder).rglob("*.kv")))
            times["read from the disk"] = first_token(options, prompt, *disk)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_paceline_options(parser)
    add = parser.add_argument
    add("--tokens", type=int, default=4000, metavar="N")
    add("--turns", type=int, default=3, metavar="N")
    add("--folder", type=Path, help="on the disk to try (default: that of temporary files)")
    options = parser.parse_args()

    turns = [take_turn(options, seed) for seed in range(options.turns)]
    print(f"| prompt of {options.tokens:,} | seconds to the first token | speed |\n|---|---:|---:|")
    for way in turns[0]:
        ratio = median(turn["computed"] / turn[way] for turn in turns)
        print(f"| {way} | {median(turn[way] for turn in turns):.2f} | {ratio:.2f}x |")


if __name__ == "__main__":
    main()
