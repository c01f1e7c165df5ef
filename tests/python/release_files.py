"""A trainer's folder as a description without weights, and back. See test_release.py."""

import json
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from commands import run
from tiny_models import make_tiny_llama

RELEASE = Path(__file__).parent / "recorded" / "release-0.1"
HEADS = {
    "eagle3": ["--kind", "eagle3"],
    "eagle3-original": ["--kind", "eagle3", "--layout", "original"],
    "redrafter": ["--kind", "redrafter"],
}
TABLE_FLAGS = ["--prompt", "Ticket: {Body}", "--max-tokens", "4"]
JOBS = {
    "results.jsonl": ("requests.jsonl", ["--max-tokens", "4"]),
    "answers.csv": ("tickets.csv", TABLE_FLAGS),
    "answers.jsonl": ("tickets.csv", TABLE_FLAGS),
}


def make_target(folder):
    return make_tiny_llama(folder, num_hidden_layers=7, initializer_range=0.05)


def describe(folder):
    """By file: JSON as it is; of a weight, the type and the shape; of ids and counts, all."""

    def describe_tensor(tensor):
        is_weight = tensor.is_floating_point() and tensor.ndim > 0
        values = [] if is_weight else [(1 * tensor).tolist()]  # Flags become 0 and 1.
        return [str(tensor.dtype).removeprefix("torch."), list(tensor.shape), *values]

    return {
        str(path.relative_to(folder)): json.loads(path.read_text())
        if path.suffix == ".json"
        else {name: describe_tensor(tensor) for name, tensor in load_file(path).items()}
        for path in sorted(folder.rglob("*.*"))
    }


def _make_tensor(name, dtype, shape, values=None):
    if values is None:
        mean, spread = (1, 0.3) if "norm" in name else (0, 0.1)
        values = np.random.RandomState(zlib.crc32(name.encode())).normal(mean, spread, shape)
    return torch.tensor(values).to(getattr(torch, dtype))


def write_described(files, folder):
    """Uses nothing of the trainer, whose way of saving may have changed since."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".json":
            path.write_text(json.dumps(content))
        else:
            tensors = {key: _make_tensor(key, *entry) for key, entry in content.items()}
            save_file(tensors, path, metadata={"format": "pt"})
    return folder


def first_guesses(build_dir, target, head):
    """The head's likeliest tokens and their logprobs, one and two steps after a fixed text."""
    done = run(build_dir / "tests" / "head_driver", target, head, *range(10, 50))
    assert done.returncode == 0, done.stderr
    nodes = [json.loads(line) for line in done.stdout.splitlines()]
    return [dict(ranked) for length, path, ranked in nodes if length == 40 and len(path) < 2]
