#!/usr/bin/env python3
"""Times requests with and without random LoRA adapters, which take turns on one server."""

import argparse
import json
import random
import shlex
import struct
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from engines import add_paceline_options
from footprint import model_folder
from server_process import ServerProcess
from work import Work

BASE = "base"


def matrix_shapes(model: Path) -> dict[str, list[int]]:
    """Of every linear layer but the head."""
    shapes: dict[str, list[int]] = {}
    for path in model.glob("*.safetensors"):
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        shapes |= {name: header[name]["shape"] for name in header if name.endswith("_proj.weight")}
    return shapes


def write_adapter(folder: Path, shapes: dict[str, list[int]], rank: int) -> None:
    dice = random.Random(0)
    noise = struct.pack("4099e", *(dice.gauss(0, 0.01) for _ in range(4099)))
    header, size = {}, 0
    for name, (outputs, inputs) in shapes.items():
        for factor, shape in (("A", [rank, inputs]), ("B", [outputs, rank])):
            start, size = size, size + 2 * shape[0] * shape[1]
            tensor = f"base_model.model.{name.removesuffix('weight')}lora_{factor}.weight"
            header[tensor] = {"dtype": "F16", "shape": shape, "data_offsets": [start, size]}
    text = json.dumps(header).encode()
    values = (noise * (size // len(noise) + 1))[:size]
    (folder / "adapter_model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + values)
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": rank}))


def seconds(server: ServerProcess, work: Work, names: list[str], seed: int) -> float:
    """The requests are dealt out to `names`, and all sent at once."""
    prompts = work.prompts(seed)
    greedy = {"max_tokens": work.new_tokens, "temperature": 0, "ignore_eos": True}
    calls = [
        greedy | {"model": name, "prompt": prompts[place :: len(names)]}
        for place, name in enumerate(names)
    ]
    with ThreadPoolExecutor(len(calls)) as pool:
        start = time.perf_counter()
        list(pool.map(lambda call: server.json("/v1/completions", call), calls))
        return time.perf_counter() - start


def report(server: ServerProcess, work: Work, adapters: list[str], turns: int) -> None:
    sides = [[BASE] * len(adapters), adapters]
    for names in sides:
        seconds(server, work.warm_up(), names, seed=0)
    times = [[seconds(server, work, names, turn + 1) for names in sides] for turn in range(turns)]
    plain, adapted = (work.counted_tokens / median(side) for side in zip(*times, strict=True))
    ratios = sorted(without / with_one for without, with_one in times)
    name = work.name + (f", {len(adapters)} adapters" if len(adapters) > 1 else "")
    ratio = f"{median(ratios):.2f}x ({ratios[0]:.2f}-{ratios[-1]:.2f})"
    print(f"| {name} | {plain:.1f} | {adapted:.1f} | {ratio} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_paceline_options(parser)
    add = parser.add_argument
    add("--rank", type=int, default=16, metavar="N")
    add("--adapters", type=int, default=4, metavar="N", help="for the mixed batch")
    add("--turns", type=int, default=7, metavar="N")
    options = parser.parse_args()

    fetch = [options.paceline, "generate", options.model, "Hi", "--max-tokens", "1"]
    subprocess.run(fetch, check=True, capture_output=True)
    names = [f"adapter{number}" for number in range(options.adapters)]
    flags = ["--served-model-name", BASE, "--draft", "none", "--no-prefix-cache"]
    with tempfile.TemporaryDirectory() as folder:
        write_adapter(Path(folder), matrix_shapes(model_folder(options.model)), options.rank)
        flags += [word for name in names for word in ("--lora-modules", f"{name}={folder}")]
        flags += shlex.split(options.paceline_flags)
        with ServerProcess(options.paceline, options.model, *flags) as server:
            print("| tokens a second | plain | adapted | ratio |\n|---|---:|---:|---:|")
            for work in (Work.streams(1, 24), Work.streams(8, 24), Work.prompt(256)):
                report(server, work, names[:1], options.turns)
            report(server, Work.streams(max(8, len(names)), 24), names, options.turns)


if __name__ == "__main__":
    main()
