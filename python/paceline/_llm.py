"""A model that runs on its own thread."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ._choosing import choose
from ._json import wrong_type
from ._loaded import LoadedModel, ManyLoras
from ._news import Courier
from ._pooling import input_fields, pair_fields, pooled_results, pooling_fields
from ._progress import StatusLine
from ._prompts import (
    Conversation,
    ManyParams,
    Prompt,
    Prompts,
    as_list,
    list_prompts,
    many_params_fields,
    params_fields,
    prompt_fields,
)
from ._requests import WAIT_MILLISECONDS, Request
from ._streams import MultiStream, Stream
from .lora.request import LoRARequest
from .outputs import (
    BeamSearchOutput,
    BeamSearchSequence,
    EmbeddingOutput,
    EmbeddingRequestOutput,
    RequestOutput,
    ScoringOutput,
    ScoringRequestOutput,
)
from .pooling_params import PoolingParams
from .sampling_params import BeamSearchParams, SamplingParams

# Requests to a call of the extension. Ctrl-C is handled between calls.
_SUBMIT_TOGETHER = 64

_Frame = TypeVar("_Frame")


class LLM(LoadedModel):
    """A loaded model and its continuous batch. Calls from any threads share that batch.

    A prompt is text, token ids, a list of chat messages, or a dict with "prompt",
    "prompt_token_ids" or "messages". Beside "messages" may stand the keywords of `chat`.
    """

    def __init__(self, model: str | os.PathLike[str], **options: Any) -> None:
        """Loads a Hugging Face name, a folder or a GGUF file. `EngineArgs` lists the options."""
        super().__init__(model, options, own_thread=True)
        self._courier = Courier(self._engine)

    def get_default_sampling_params(self) -> SamplingParams:
        """What a call without `sampling_params` uses."""
        return SamplingParams()

    def generate(
        self,
        prompts: Prompts,
        sampling_params: ManyParams = None,
        *,
        use_tqdm: bool = True,
        lora_request: ManyLoras = None,
    ) -> list[RequestOutput]:
        """Runs one prompt or many, and returns the results in the prompts' order.

        `sampling_params` and `lora_request` are one for all or one for each. `use_tqdm` shows a
        progress bar. A bad prompt raises, and cancels the others; so does Ctrl-C.
        """
        requests = self._submit(list_prompts(prompts), sampling_params, lora_request)
        try:
            if use_tqdm and requests:
                return self._results_with_progress(requests)
            return [request.result() for request in requests]
        except BaseException:
            _cancel(requests)  # A notebook keeps the traceback, and with it the handles.
            raise

    def chat(
        self,
        messages: Conversation | Sequence[Conversation],
        sampling_params: ManyParams = None,
        *,
        use_tqdm: bool = True,
        tools: Sequence[Mapping[str, Any]] | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        add_generation_prompt: bool | None = None,
        continue_final_message: bool = False,
        parse_special_tokens: bool = False,
        lora_request: ManyLoras = None,
    ) -> list[RequestOutput]:
        """As `generate`, for one conversation or many, with messages and tools as at OpenAI."""
        items = as_list(messages, "messages", "a list of messages, or a list of such lists")
        is_many = items and not isinstance(items[0], Mapping | str)
        settings = {
            "tools": tools,
            "tool_choice": tool_choice,
            "chat_template_kwargs": chat_template_kwargs,
            "add_generation_prompt": add_generation_prompt,
            "continue_final_message": continue_final_message,
            "parse_special_tokens": parse_special_tokens,
        }
        prompts = [
            {"messages": as_list(conversation, "messages", "a list of messages"), **settings}
            for conversation in (items if is_many else [items])
        ]
        return self.generate(prompts, sampling_params, use_tqdm=use_tqdm, lora_request=lora_request)

    def beam_search(
        self,
        prompts: Prompts,
        params: BeamSearchParams,
        *,
        use_tqdm: bool = False,
        lora_request: ManyLoras = None,
    ) -> list[BeamSearchOutput]:
        """Beam search in vLLM's form. The beams and their order are those of transformers."""
        if not isinstance(params, BeamSearchParams):
            raise wrong_type("params", "a BeamSearchParams", params)
        results = self.generate(
            prompts, params._sampling_params(), use_tqdm=use_tqdm, lora_request=lora_request
        )
        return [BeamSearchOutput(self._beams(result)) for result in results]

    def choose(
        self,
        frame: _Frame,
        prompt: str,
        choices: Sequence[str],
        *,
        system: str | None = None,
        use_tqdm: bool = True,
    ) -> _Frame:
        """Answers `prompt` for each row with one of `choices`, as `paceline batch --choices` does.

        `frame` is a pandas DataFrame, an Arrow table or a dict of columns, and `{Column}` in the
        prompt stands for a row's cell. Returns a new one with the further columns `output`,
        `probability` (among the choices), `finish_detail` and `error`. A bad row gets an `error`.
        """
        line = StatusLine()

        def show(done: int, total: int) -> None:
            if use_tqdm and (done == total or line.is_due()):
                line.show(done, total, f"{done:,}/{total:,}")

        try:
            answered: _Frame = choose(self, frame, prompt, choices, system, show)
        finally:
            line.end()
        return answered

    def embed(
        self,
        prompts: Prompts,
        *,
        truncate_prompt_tokens: int | None = None,
        use_tqdm: bool = True,
        pooling_params: PoolingParams | None = None,
    ) -> list[EmbeddingRequestOutput]:
        """Gives a vector for each text, or list of token ids. It needs a model that embeds.

        One that is too long raises, unless `truncate_prompt_tokens` is a length, or -1.
        """
        shared = pooling_fields(pooling_params, truncate_prompt_tokens)
        fields = [shared | input_fields(prompt) for prompt in list_prompts(prompts)]
        results = pooled_results(self._submit_all(fields, "prompts"), use_tqdm)
        return [
            EmbeddingRequestOutput(request_id, EmbeddingOutput(vector), ids)
            for request_id, vector, ids in results
        ]

    def score(
        self,
        queries: str | Iterable[str],
        documents: str | Iterable[str],
        /,
        *,
        truncate_prompt_tokens: int | None = None,
        use_tqdm: bool = True,
        pooling_params: PoolingParams | None = None,
    ) -> list[ScoringRequestOutput]:
        """Scores each document against one query, or against its own. It needs a reranker."""
        shared = pooling_fields(pooling_params, truncate_prompt_tokens)
        fields = [shared | pair for pair in pair_fields(queries, documents)]
        results = pooled_results(self._submit_all(fields, "documents"), use_tqdm)
        return [
            ScoringRequestOutput(request_id, ScoringOutput(score), ids)
            for request_id, (score,), ids in results
        ]

    def stream(
        self,
        prompt: Prompt,
        sampling_params: SamplingParams | None = None,
        *,
        lora_request: LoRARequest | None = None,
    ) -> Stream:
        """Starts one request. Read its pieces with `for` or `async for`."""
        fields = params_fields(sampling_params) | prompt_fields(prompt)
        fields |= self._lora_fields(lora_request)
        return Stream(self, self._courier, [self._submit_one(fields)])

    def stream_many(
        self,
        prompts: Prompts,
        sampling_params: ManyParams = None,
        *,
        lora_request: ManyLoras = None,
    ) -> MultiStream:
        """Starts many requests. Read (a prompt's index, a piece) with `for` or `async for`."""
        return MultiStream(
            self, self._courier, self._submit(list_prompts(prompts), sampling_params, lora_request)
        )

    def _submit(
        self, prompts: list[Prompt], sampling_params: ManyParams, lora_request: ManyLoras = None
    ) -> list[Request]:
        fields = []
        loras = self._many_lora_fields(lora_request, len(prompts))
        for place, params in enumerate(many_params_fields(sampling_params, len(prompts))):
            try:
                fields.append(params | prompt_fields(prompts[place]) | loras[place])
            except (TypeError, ValueError) as error:
                raise type(error)(f"prompts[{place}]: {error}") from None
        return self._submit_all(fields, "prompts")

    def _submit_all(self, fields: list[dict[str, Any]], name: str) -> list[Request]:
        """All of them, or none."""
        call_id = self._new_call()
        requests: list[Request] = []
        answers: list[Request | str] = []
        try:
            for start in range(0, len(fields), _SUBMIT_TOGETHER):
                answers = self._try_submit(fields[start : start + _SUBMIT_TOGETHER], call_id)
                for place, answer in enumerate(answers, start):
                    if isinstance(answer, str):
                        raise ValueError(f"{name}[{place}]: {answer}")
                    requests.append(answer)
        except BaseException:
            _cancel([*requests, *(answer for answer in answers if isinstance(answer, Request))])
            raise
        return requests

    def _results_with_progress(self, requests: list[Request]) -> list[RequestOutput]:
        results: list[RequestOutput] = []
        line, start = StatusLine(), time.monotonic()

        def show(done: int, extra: str = "") -> None:
            seconds = time.monotonic() - start
            line.show(done, len(requests), f"{done:,}/{len(requests):,} in {seconds:.1f} s{extra}")

        try:
            for place, request in enumerate(requests):
                while not request.handle.wait(WAIT_MILLISECONDS) or line.is_due():
                    if line.is_due():
                        # Requests start in order, so those far ahead cannot have ended.
                        ahead = requests[place : place + 1024]
                        show(place + sum(other.handle.has_ended() for other in ahead))
                results.append(request.result())
            tokens = sum(len(choice.token_ids) for result in results for choice in result.outputs)
            speed = tokens / max(max(result.metrics.seconds for result in results), 1e-9)
            show(len(results), f", {tokens:,} tokens, {speed:,.0f} tokens/s")
        finally:
            line.end()
        return results

    def _beams(self, result: RequestOutput) -> list[BeamSearchSequence]:
        prompt = self._tokenizer._native.decode(result.prompt_token_ids)
        return [
            BeamSearchSequence(
                tokens=result.prompt_token_ids + beam.token_ids,
                text=(prompt if result.prompt is None else result.prompt) + beam.text,
                cum_logprob=beam.cumulative_logprob or 0.0,
                score=beam.score or 0.0,
                finish_reason=beam.finish_reason,
            )
            for beam in result.outputs
        ]


def _cancel(requests: Sequence[Request]) -> None:
    for request in requests:
        request.handle.cancel()
