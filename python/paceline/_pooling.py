"""Embeddings and scores: from arguments to requests, and from those to outputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from ._json import wrong_type
from ._progress import StatusLine
from ._prompts import Prompt, as_list, prompt_fields
from ._requests import WAIT_MILLISECONDS, Request
from .pooling_params import PoolingParams


def pooling_fields(params: PoolingParams | None, truncate: int | None) -> dict[str, Any]:
    if not isinstance(params, PoolingParams | None):
        raise wrong_type("pooling_params", "a PoolingParams", params)
    fields = asdict(params or PoolingParams())
    if truncate is not None:
        fields["truncate_prompt_tokens"] = truncate
    return {name: value for name, value in fields.items() if value is not None}


def input_fields(prompt: Prompt) -> dict[str, Any]:
    fields = prompt_fields(prompt)
    if "prompt" not in fields:
        raise ValueError("a prompt to embed must be text or token ids")
    fields["input"] = fields.pop("prompt")
    return fields


def pair_fields(
    queries: str | Iterable[str], documents: str | Iterable[str]
) -> list[dict[str, Any]]:
    """One query goes with every document, and several with one each."""
    first, second = _texts(queries, "queries"), _texts(documents, "documents")
    if len(first) == 1:
        first *= len(second)
    if len(first) != len(second):
        raise ValueError(
            f"give one query, or one for each of the {len(second)} documents, not {len(first)}"
        )
    return [{"query": q, "documents": [d]} for q, d in zip(first, second, strict=True)]


def _texts(value: str | Iterable[str], name: str) -> list[str]:
    texts = [value] if isinstance(value, str) else as_list(value, name, "text or a list of texts")
    for text in texts:
        if not isinstance(text, str):
            raise wrong_type(f"each of {name}", "text", text)
    return texts


def pooled_results(
    requests: Sequence[Request], use_tqdm: bool
) -> Iterator[tuple[str, list[float], list[int]]]:
    """Each one's id, vector and tokens. Raises for one that has no vector, and cancels the rest."""
    line = StatusLine()
    try:
        for done, request in enumerate(requests):
            while not request.handle.wait(WAIT_MILLISECONDS):
                pass
            result = request.handle.result()
            if not result["pooled"]:
                cause = result["error"] or result["choices"][0]["finish_detail"]
                raise RuntimeError(f"input {done} has no result: {cause}")
            if use_tqdm and (line.is_due() or done + 1 == len(requests)):
                line.show(done + 1, len(requests), f"{done + 1:,}/{len(requests):,}")
            yield request.id, result["pooled"], result["prompt_token_ids"]
    except BaseException:
        for request in requests:
            request.handle.cancel()
        raise
    finally:
        line.end()
