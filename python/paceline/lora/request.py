"""How a request names its adapter."""

from __future__ import annotations

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class LoRARequest:
    """A PEFT adapter for `lora_request`. It is loaded on first use, and stays with the model."""

    lora_name: str
    """An adapter is known by its name alone."""
    lora_int_id: int = 0
    """vLLM needs it, and Paceline does not."""
    lora_path: str | os.PathLike[str] = ""
    """A folder or a Hugging Face name. An adapter that is already loaded needs none."""
