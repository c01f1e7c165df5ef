#!/usr/bin/env python3
"""Measures the peak private memory and the load time of one `paceline batch` run.

Private memory is the kernel's RssAnon, sampled every 2 ms from start to exit. Its bound is the
packed weights and the KV in use, plus 10% and 150 MB. Run it twice to time a load from a warm page
cache. The exit status is 1 if a bound is passed.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from engines import CACHE, add_paceline_options, paceline_requests
from work import Work

MB = 1e6
KV_ELEMENT_BYTES = {"f32": 4, "f16": 2, "bf16": 2, "q8": 1}


@dataclass(frozen=True)
class Footprint:
    peak_bytes: int
    load_seconds: float
    weight_bytes: int
    kv_type: str


def private_bytes(pid: int) -> int:
    found = re.search(r"RssAnon:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def measure(command: list[str], work: Work, folder: Path) -> Footprint:
    requests, stats, log = folder / "requests", folder / "stats", folder / "log"
    lines = paceline_requests(work.prompts(seed=1), work.new_tokens)
    requests.write_text("".join(json.dumps(line) + "\n" for line in lines))
    files = ["-i", str(requests), "-o", str(folder / "results"), "--stats", str(stats)]
    peak = 0
    with log.open("w") as stderr, subprocess.Popen(command + files, stderr=stderr) as process:
        while process.poll() is None:
            peak = max(peak, private_bytes(process.pid))
            time.sleep(0.002)
    loaded = re.search(r"weights \((\d+) MiB\).* (\w+) KV pool", log.read_text())
    if process.returncode != 0 or loaded is None:
        sys.exit(f"footprint.py: paceline did not run as expected:\n{log.read_text()}")
    seconds = json.loads(stats.read_text())["load_seconds"]
    return Footprint(peak, seconds, int(loaded[1]) << 20, loaded[2])


def model_folder(model: str) -> Path:
    """Where a model that has just run is."""
    if Path(model).is_dir():
        return Path(model)
    home = Path(os.environ.get("HF_HOME") or CACHE / "huggingface")
    cached = Path(os.environ.get("HF_HUB_CACHE") or home / "hub")
    cached /= "models--" + model.replace("/", "--")
    return cached / "snapshots" / (cached / "refs" / "main").read_text()


def kv_elements_per_token(model: str) -> int:
    config = json.loads((model_folder(model) / "config.json").read_text())
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    kv_heads = config.get("num_key_value_heads") or heads
    return int(2 * config["num_hidden_layers"] * kv_heads * head_size)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_paceline_options(parser)
    add = parser.add_argument
    add("--requests", type=int, default=8, metavar="N", help="default: %(default)s")
    add("--prompt-tokens", type=int, default=96, metavar="N", help="default: %(default)s")
    add("--new-tokens", type=int, default=32, metavar="N", help="default: %(default)s")
    add("--max-load-seconds", type=float, default=4, metavar="S", help="default: %(default)s")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    work = Work(options.requests, options.prompt_tokens, options.new_tokens)
    command = [str(options.paceline), "batch", options.model, *shlex.split(options.paceline_flags)]
    with tempfile.TemporaryDirectory() as folder:
        run = measure(command, work, Path(folder))

    tokens = work.requests * (work.prompt_tokens + work.new_tokens)
    kv_bytes = tokens * kv_elements_per_token(options.model) * KV_ELEMENT_BYTES[run.kv_type]
    bound = 1.1 * (run.weight_bytes + kv_bytes) + 150 * MB
    print("| | measured | bound |\n| --- | ---: | ---: |")
    print(f"| packed weights | {run.weight_bytes / MB:,.0f} MB | |")
    print(f"| KV of {tokens:,} tokens in {run.kv_type} | {kv_bytes / MB:,.0f} MB | |")
    print(f"| peak private memory | {run.peak_bytes / MB:,.0f} MB | {bound / MB:,.0f} MB |")
    print(f"| load | {run.load_seconds:.2f} s | {options.max_load_seconds:g} s |")
    if run.peak_bytes > bound or run.load_seconds > options.max_load_seconds:
        sys.exit("footprint.py: a bound is passed")


if __name__ == "__main__":
    main()
