"""The folder of generated texts and the target's states for them. Runs may share one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from .errors import TrainingError
from .files import write_json, write_tensors
from .fingerprint import is_comparable, may_be_same


@dataclass(frozen=True, eq=False)
class Text:
    tokens: Tensor
    # As in a `Recording`.
    states: Tensor
    # Tokens before this one teach nothing, and are only attended to.
    own_start: int
    answer_start: int
    held_out: bool

    @property
    def first_slot(self) -> int:
        """The first position's states are outliers, which no draft starts from."""
        return max(self.own_start - 1, 1)

    def prompt(self) -> tuple[int, ...]:
        return tuple(self.tokens[: self.answer_start].tolist())


class Corpus:
    def __init__(self, folder: Path, model: str, prompts: str) -> None:
        """`model` and `prompts` are fingerprints of what the texts come from."""
        self.folder = folder
        self.training: list[Text] = []
        self.held_out: list[Text] = []
        # What the texts took: time, places in the sequence of prompts, and disk.
        self.seconds = 0.0
        self.prompts_used = 0
        self.size = 0
        self._shards = 0
        self._is_held_out: dict[tuple[int, ...], bool] = {}
        self._claim({"model": model, "prompts": prompts})
        while self._next_shard().exists():
            self._load_shard()

    def tokens(self) -> int:
        return sum(len(text.tokens) - text.own_start for text in self.training)

    def add(self, texts: Sequence[Text], seconds: float, prompts_used: int) -> None:
        """No prompt is ever both trained on and held out."""
        sides = self._is_held_out
        texts = [t for t in texts if sides.setdefault(t.prompt(), t.held_out) == t.held_out]
        if not texts:
            self.seconds, self.prompts_used = self.seconds + seconds, prompts_used
            return
        rows = [[len(t.tokens), t.own_start, t.answer_start, t.held_out] for t in texts]
        shard = {
            "tokens": torch.cat([text.tokens for text in texts]),
            "states": torch.cat([text.states for text in texts]),
            "texts": torch.tensor(rows),
            "seconds": torch.tensor(seconds),
            "prompts_used": torch.tensor(prompts_used),
        }
        write_tensors(self._next_shard(), shard)
        self._load_shard()

    def _claim(self, source: dict[str, str]) -> None:
        path = self.folder / "source.json"
        if not path.exists():
            write_json(path, source)
        try:
            found = dict(json.loads(path.read_text()))
        except (TypeError, ValueError) as error:
            raise TrainingError(f"{path} is damaged: {error}") from error
        stored = str(found.get("model"))
        if not may_be_same(stored, source["model"]):
            raise TrainingError(f"{self.folder} holds text from another model: give another --data")
        if is_comparable(stored) and found.get("prompts") != source["prompts"]:
            raise TrainingError(f"{self.folder} holds text from other prompts: give another --data")

    def _next_shard(self) -> Path:
        return self.folder / f"texts-{self._shards:05}.safetensors"

    def _load_shard(self) -> None:
        """The file is mapped, so the corpus need not fit in memory."""
        path = self._next_shard()
        try:
            shard = load_file(path)
        except SafetensorError as error:
            raise TrainingError(f"{path} is damaged; delete it to go on: {error}") from error
        start = 0
        for length, own_start, answer_start, held_out in shard["texts"].tolist():
            tokens, states = (shard[name][start : start + length] for name in ("tokens", "states"))
            text = Text(tokens, states, own_start, answer_start, bool(held_out))
            (self.held_out if held_out else self.training).append(text)
            self._is_held_out[text.prompt()] = text.held_out
            start += length
        self.seconds += shard["seconds"].item()
        self.prompts_used = shard["prompts_used"].item()
        self.size += path.stat().st_size
        self._shards += 1
