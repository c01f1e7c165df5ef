"""What `LLM` and `LLMEngine` share: a loaded model."""

from __future__ import annotations

import itertools
import os
import random
import weakref
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar, cast

from ._engine_args import native_options, path_text, read_options, take_model_name
from ._extension import native
from ._json import to_json, wrong_type
from ._progress import LoadReporter
from ._requests import Request
from ._tokenizer import Tokenizer
from .lora.request import LoRARequest
from .outputs import EngineStats

ManyLoras: TypeAlias = LoRARequest | Sequence[LoRARequest | None] | None

_Self = TypeVar("_Self", bound="LoadedModel")


class LoadedModel:
    def __init__(
        self, model: str | os.PathLike[str], options: dict[str, Any], *, own_thread: bool
    ) -> None:
        name = take_model_name(model, options)
        args = read_options(options)
        if args.seed is not None and not isinstance(args.seed, int):
            raise wrong_type("seed", "an integer", args.seed)
        self._seeds = None if args.seed is None else random.Random(args.seed)
        self._numbers = itertools.count()
        self._calls = itertools.count(1)
        report = LoadReporter()
        self._engine = native.Engine(
            name, native_options(args, own_thread), report.log, report.download
        )
        # Also runs as the interpreter exits, so that no compute thread outlives the libraries.
        self._close = weakref.finalize(self, self._engine.close)
        self._tokenizer = Tokenizer.__new__(Tokenizer)._adopt(self._engine.tokenizer())

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the model. Requests in flight end as "cancelled", with their tokens so far."""
        self._close()

    def get_tokenizer(self) -> Tokenizer:
        """The model's tokenizer and chat template."""
        return self._tokenizer

    @property
    def max_model_len(self) -> int:
        """The context limit."""
        return self._engine.max_model_len()

    def stats(self) -> EngineStats:
        """Totals since the engine started, and its load right now."""
        return EngineStats(**self._engine.stats())

    def _new_call(self) -> int:
        """Requests with one call id take their turns as one, so they hold up no other call."""
        return next(self._calls)

    def _lora_fields(self, lora: LoRARequest | None) -> dict[str, Any]:
        """Loads the adapter, unless that has been done."""
        if lora is None:
            return {}
        if not isinstance(lora, LoRARequest):
            raise wrong_type("lora_request", "a LoRARequest", lora)
        if not (name := path_text(lora.lora_name, "lora_name")):
            raise ValueError("lora_name must not be empty")
        if path := path_text(lora.lora_path, "lora_path"):
            report = LoadReporter()
            self._engine.add_lora(name, path, report.log, report.download)
        return {"model": name}

    def _many_lora_fields(self, loras: ManyLoras, count: int) -> list[dict[str, Any]]:
        if not isinstance(loras, list | tuple):
            return [self._lora_fields(cast("LoRARequest | None", loras))] * count
        if len(loras) != count:
            raise ValueError(f"lora_request has {len(loras)} entries, for {count} prompts")
        return [self._lora_fields(lora) for lora in loras]

    def _body(self, fields: dict[str, Any]) -> str:
        if self._seeds and "seed" not in fields:
            fields = fields | {"seed": self._seeds.getrandbits(53)}
        return to_json(fields)

    def _try_submit(
        self, requests: Sequence[dict[str, Any]], call_id: int = 0
    ) -> list[Request | str]:
        """For each of the requests, its handle or why it was refused."""
        handles = self._engine.submit([self._body(fields) for fields in requests], call_id)
        return [
            handle
            if isinstance(handle, str)
            else Request(str(next(self._numbers)), fields, handle, self._tokenizer._native)
            for fields, handle in zip(requests, handles, strict=True)
        ]

    def _submit_one(self, fields: dict[str, Any], call_id: int = 0) -> Request:
        (request,) = self._try_submit([fields], call_id)
        if isinstance(request, str):
            raise ValueError(request)
        return request
