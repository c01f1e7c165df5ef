"""A model that moves only when its caller steps it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from ._engine_args import EngineArgs
from ._json import wrong_type
from ._loaded import LoadedModel
from ._prompts import Prompt, as_list, params_fields, prompt_fields
from ._requests import Request
from .lora.request import LoRARequest
from .outputs import CompletionOutput, RequestOutput
from .sampling_params import SamplingParams


@dataclass
class _Unfinished:
    request: Request
    choices: dict[int, CompletionOutput] = field(default_factory=dict)

    def so_far(self) -> RequestOutput | None:
        """None if it has gained nothing. Outputs given earlier stay as they were."""
        pieces = self.request.read()
        for piece in pieces:
            old = self.choices.get(piece.index, CompletionOutput(piece.index))
            self.choices[piece.index] = replace(
                old,
                text=old.text + piece.text,
                token_ids=old.token_ids + piece.token_ids,
                logprobs=None if piece.logprobs is None else (old.logprobs or []) + piece.logprobs,
                finish_reason=piece.finish_reason,
                finish_detail=piece.finish_detail,
            )
        outputs = [self.choices[index] for index in sorted(self.choices)]
        return RequestOutput(self.request.id, self.request.text, outputs) if pieces else None


class LLMEngine(LoadedModel):
    """The step-by-step API: add requests at any time, and call `step`. For one thread at a time."""

    def __init__(self, model: str | os.PathLike[str], **options: Any) -> None:
        """Takes the arguments of `LLM`."""
        super().__init__(model, options, own_thread=False)
        self._unfinished: dict[int, _Unfinished] = {}
        self._number_of: dict[str, int] = {}
        self._moved: set[int] = set()

    @classmethod
    def from_engine_args(cls, engine_args: EngineArgs) -> LLMEngine:
        """Loads the model that `engine_args` names."""
        if not isinstance(engine_args, EngineArgs):
            raise wrong_type("engine_args", "an EngineArgs", engine_args)
        return cls(**vars(engine_args))

    def add_request(
        self,
        request_id: str,
        prompt: Prompt,
        params: SamplingParams | None = None,
        *,
        lora_request: LoRARequest | None = None,
    ) -> None:
        """Queues a request, under an id that no unfinished request has."""
        if not isinstance(request_id, str):
            raise wrong_type("request_id", "a string", request_id)
        if request_id in self._number_of:
            raise ValueError(f"request_id {request_id!r} belongs to an unfinished request")
        fields = params_fields(params) | prompt_fields(prompt) | self._lora_fields(lora_request)
        request = self._submit_one(fields)
        number, request.id = int(request.id), request_id
        self._number_of[request_id] = number
        self._unfinished[number] = _Unfinished(request)
        request.handle.watch(number, 0)

    def abort_request(self, request_id: str | Iterable[str]) -> None:
        """The next step returns these as "cancelled". An id that is not in use is passed over."""
        ids = [request_id] if isinstance(request_id, str) else request_id
        for one in as_list(ids, "request_id", "a string or a list of strings"):
            if one in self._number_of:
                self._unfinished[self._number_of[one]].request.handle.cancel()

    def step(self) -> list[RequestOutput]:
        """Runs one step. Returns each request that moved, with all of its output so far."""
        self._engine.step()
        self._moved.update(number for number, _ in self._engine.take_news())
        outputs = []
        for number in sorted(self._moved):
            unfinished = self._unfinished[number]
            request = unfinished.request
            if output := request.result() if request.handle.has_ended() else unfinished.so_far():
                outputs.append(output)
        # Nothing is forgotten until here, so that a step that Ctrl-C cut short loses no result.
        self._moved.clear()
        for output in outputs:
            if output.finished:
                del self._unfinished[self._number_of.pop(output.request_id)]
        return outputs

    def has_unfinished_requests(self) -> bool:
        """Whether `step` has yet to return a request as finished."""
        return bool(self._unfinished)

    def get_num_unfinished_requests(self) -> int:
        """How many requests `step` has yet to return as finished."""
        return len(self._unfinished)
