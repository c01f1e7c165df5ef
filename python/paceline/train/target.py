"""The frozen model that a head learns to guess, as far as the engine's recordings show it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from .engine import Engine, RefusalError
from .errors import TrainingError
from .fingerprint import fingerprint
from .prompt_file import user_message


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def product_type(device: torch.device) -> torch.dtype:
    """bf16 where the hardware multiplies in it; emulated, it is slower than f32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if native else torch.float32


class Target:
    def __init__(self, name: str, engine: Engine, device: torch.device) -> None:
        try:
            probe = engine.read({"prompt": list(range(5, 13))})
        except TrainingError as error:
            raise TrainingError(f"cannot load the model {name}: {error}") from error
        self.name = str(Path(name).resolve()) if Path(name).exists() else name
        self.device = device
        self.architectures = _architectures(Path(name))
        self.fingerprint = fingerprint(probe.states[7])
        # What every chat starts with, or None for a model that has no template.
        self.opening = _opening(engine)
        with safe_open(engine.folder / "target.safetensors", "pt") as file:
            tables = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            settings = file.metadata()
        self.feature_layers = tuple(map(int, settings["layers"].split()))[:-1]
        self.context = int(settings["context"])
        self.embedding = tables["embedding"].to(device)
        self.lm_head = tables["lm_head"].to(device) if "lm_head" in tables else self.embedding
        if (divisor := float(settings["logit_divisor"])) != 1:
            self.lm_head = self.lm_head / divisor
        self._logit_cap = float(settings["logit_cap"])

    def logits(self, final: Tensor, tokens: Tensor | slice) -> Tensor:
        """Of these tokens, from states after the final norm."""
        dtype = product_type(self.device)
        logits = final.to(dtype) @ self.lm_head[tokens].to(dtype).T
        return (logits / self._logit_cap).tanh() * self._logit_cap if self._logit_cap else logits


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    """How many tokens both start with."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(one), len(other)))


def _opening(engine: Engine) -> list[int] | None:
    try:
        one, other = (engine.read({"messages": user_message(t)}).tokens.tolist() for t in "A7")
    except RefusalError:
        return None
    return list(one[: shared_length(one, other)])


def _architectures(folder: Path) -> tuple[str, ...]:
    """Only a note in the head's config, so it may be empty."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return tuple(json.loads((folder / "config.json").read_text())["architectures"])
    return ()
