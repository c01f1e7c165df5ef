"""A run's clock and learning curve, which `training.json` carries from one call to the next."""

import json
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .errors import TrainingError
from .files import write_json
from .fingerprint import may_be_same


@dataclass
class Record:
    kind: str
    model: str
    seconds: float = 0
    # The part of `seconds` after the head was started.
    training_seconds: float = 0
    steps: int = 0
    tokens_seen: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)


class Progress:
    def __init__(self, folder: Path, kind: str, minutes: float, began: float) -> None:
        """`began` is when this call did, by `time.monotonic`."""
        self._path = folder / "training.json"
        self.record = Record(kind, model="")
        if self._path.exists():
            try:
                self.record = Record(**json.loads(self._path.read_text()))
            except (TypeError, ValueError) as error:
                raise TrainingError(f"{self._path} is damaged: {error}") from error
        elif any((folder / name).exists() for name in ("config.json", "model.safetensors")):
            raise TrainingError(
                f"{folder} holds a model that was not trained here: give another -o"
            )
        if self.record.kind != kind:
            raise TrainingError(f"{folder} holds a run of kind {self.record.kind}, not {kind}")
        self.allowed = 60 * minutes
        self._origin = began - self.record.seconds

    def claim(self, model: str) -> None:
        if not may_be_same(self.record.model, model):
            raise TrainingError(f"{self._path.parent} holds a run for another model")
        self.record.model = model

    def spent(self) -> float:
        return time.monotonic() - self._origin

    def left(self) -> float:
        return self.allowed - self.spent()

    def save(self) -> None:
        self.record.seconds = round(self.spent(), 2)
        write_json(self._path, asdict(self.record))

    def say(self, news: str) -> None:
        print(f"[{self.spent() / 60:.1f} of {self.allowed / 60:g} min] {news}", file=sys.stderr)
