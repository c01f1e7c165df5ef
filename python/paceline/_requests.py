"""A submitted request, and the public classes made from what it gives."""

from __future__ import annotations

from typing import Any

from ._extension import native
from .outputs import CompletionOutput, Logprob, Piece, RequestMetrics, RequestOutput, ToolCall

# Python handles Ctrl-C only between calls, so no wait is longer than this.
WAIT_MILLISECONDS = 100


class Request:
    """Dropping it cancels it."""

    def __init__(
        self,
        request_id: str,
        fields: dict[str, Any],
        handle: native.Request,
        tokenizer: native.Tokenizer,
    ) -> None:
        self.id = request_id
        self.handle = handle
        self.text: str | None = fields["prompt"] if isinstance(fields.get("prompt"), str) else None
        self._is_chat = "messages" in fields
        self._has_logprobs = "logprobs" in fields
        self._has_prompt_logprobs = "prompt_logprobs" in fields
        self._first_scored: int = int(fields.get("prompt_logprobs_from", 1))
        stop = fields.get("stop", ())
        self._stops: list[str] = [stop] if isinstance(stop, str) else list(stop)
        self._tokenizer = tokenizer

    def read(self) -> list[Piece]:
        """The pieces that are ready."""
        return [Piece(**self._with_logprobs(piece)) for piece in self.handle.read()]

    def result(self) -> RequestOutput:
        """Waits for the end."""
        while not self.handle.wait(WAIT_MILLISECONDS):
            pass
        result = self.handle.result()
        ids = result["prompt_token_ids"]
        output = RequestOutput(
            request_id=self.id,
            prompt=self._tokenizer.decode(ids) if self._is_chat else self.text,
            outputs=[self._choice(*numbered) for numbered in enumerate(result["choices"])],
            finished=True,
            prompt_token_ids=ids,
            seed=result["seed"],
            num_cached_tokens=result["cached_tokens"],
            metrics=RequestMetrics(
                first_token_seconds=result["first_token_seconds"],
                seconds=result["seconds"],
                accepted_draft_tokens=result["accepted_draft_tokens"],
                rejected_draft_tokens=result["rejected_draft_tokens"],
                queue_seconds=result["queue_seconds"],
            ),
            error=result["error"] or None,
        )
        if self._has_prompt_logprobs:
            unscored = [None] * min(self._first_scored, len(ids))
            output.prompt_logprobs = [*unscored, *map(_position, result["prompt_logprobs"])]
        return output

    def _choice(self, index: int, choice: dict[str, Any]) -> CompletionOutput:
        choice["tool_calls"] = [ToolCall(*call) for call in choice["tool_calls"]]
        if (stop := choice.pop("stop_index")) is not None:
            choice["stop_reason"] = self._stops[stop]
        elif choice["finish_detail"] == "stop_token":
            choice["stop_reason"] = choice["token_ids"][-1]
        return CompletionOutput(index=index, **self._with_logprobs(choice))

    def _with_logprobs(self, part: dict[str, Any]) -> dict[str, Any]:
        part["logprobs"] = list(map(_position, part["logprobs"])) if self._has_logprobs else None
        return part


def _position(entries: list[tuple[int, float, str]]) -> dict[int, Logprob]:
    # The chosen token comes first, without a rank, and gets one if it comes again.
    return {
        token: Logprob(logprob, rank or None, text)
        for rank, (token, logprob, text) in enumerate(entries)
    }
