"""The frozen model that a head learns to guess, as transformers runs it."""

import copy
import hashlib
import inspect
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
import transformers
from torch import Tensor

from .eagle3 import default_feature_layers
from .errors import TrainingError

ROWS_A_PASS = 1024
TYPE_ARGUMENT = "torch_dtype" if transformers.__version__.startswith("4.") else "dtype"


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
    def __init__(self, name: str, device: torch.device) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.AutoModelForCausalLM.from_pretrained(
                name, use_safetensors=True, **{TYPE_ARGUMENT: product_type(device)}
            )
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        except Exception as error:  # Each library under transformers raises its own kinds.
            reason = str(error).strip().partition("\n")[0]
            raise TrainingError(f"cannot load the model {name}: {reason}") from error
        model.requires_grad_(False).to(device)
        self.name = str(Path(name).resolve()) if Path(name).is_dir() else name
        self.device = device
        self.architecture = type(model).__name__
        self.config = model.config.get_text_config()
        self.feature_layers = default_feature_layers(self.config.num_hidden_layers)
        self.embedding = model.get_input_embeddings().weight
        self.lm_head = model.get_output_embeddings().weight
        self._decoder = model.base_model
        # transformers renamed this argument, and a model ignores one that it does not know.
        arguments = inspect.signature(self._decoder.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"

    def fingerprint(self) -> str:
        """Tells models apart by a sample of every weight, wherever their files are."""
        digest = hashlib.sha256()
        for weight in self._decoder.parameters():
            digest.update(str(weight.flatten()[-64:].bfloat16().tolist()).encode())
        return digest.hexdigest()[:16]

    @torch.no_grad()
    def read(self, texts: Sequence[list[int]]) -> list[Tensor]:
        """For each text, [tokens, 4 x width]: three layers' inputs, then the final normed state."""
        # A template's system message starts every text, and is computed once.
        shared = min(shared_length(texts), min(map(len, texts)) - 1)
        opening = transformers.DynamicCache()
        first = [self._states([texts[0][:shared]], opening)[0]] if shared else []
        states = {}
        for group in _similar_lengths(texts):
            longest = len(texts[group[0]])
            padded = [texts[i][shared:] + [0] * (longest - len(texts[i])) for i in group]
            cache = copy.deepcopy(opening)
            if shared:
                cache.batch_repeat_interleave(len(group))
            for i, rows in zip(group, self._states(padded, cache), strict=True):
                states[i] = torch.cat([*first, rows])[: len(texts[i])]
        return [states[i] for i in range(len(texts))]

    def _states(self, tokens: list[list[int]], cache: transformers.DynamicCache) -> Tensor:
        layers = self._decoder(
            input_ids=torch.tensor(tokens, device=self.device),
            use_cache=True,
            output_hidden_states=True,
            **{self._cache_argument: cache},
        ).hidden_states
        return torch.cat([layers[i] for i in (*self.feature_layers, -1)], dim=-1).bfloat16().cpu()


def shared_length(texts: Sequence[list[int]]) -> int:
    """How many tokens all the texts start with."""
    low, high = min(texts), max(texts)
    return next((i for i, token in enumerate(low) if token != high[i]), len(low))


def _similar_lengths(texts: Sequence[list[int]]) -> Iterator[list[int]]:
    """Groups of indices, each with its longest text first, that need little padding."""
    group: list[int] = []
    for i in sorted(range(len(texts)), key=lambda i: -len(texts[i])):
        longest = len(texts[group[0]]) if group else 0
        if longest * len(group) >= ROWS_A_PASS or len(texts[i]) < 0.8 * longest:
            yield group
            group = []
        group.append(i)
    yield group
