"""Prompts as dicts, under vLLM's names."""

from typing import TypedDict

__all__ = ["TextPrompt", "TokensPrompt"]


class _Salted(TypedDict, total=False):
    cache_salt: str


class TextPrompt(_Salted):
    """Text, which gets the tokenizer's own BOS."""

    prompt: str


class TokensPrompt(_Salted):
    """Token ids, which get nothing."""

    prompt_token_ids: list[int]
