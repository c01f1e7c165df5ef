"""A model's tokenizer."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, overload

from ._engine_args import path_text
from ._extension import native
from ._json import to_json, wrong_type
from ._progress import LoadReporter
from ._prompts import Conversation, as_list


class Tokenizer:
    """A model's tokenizer and chat template, with the method names of transformers."""

    vocab_size: int
    bos_token_id: int | None
    eos_token_id: int | None
    chat_template: str
    """Jinja source; empty if the model has none."""

    def __init__(self, model: str | os.PathLike[str]) -> None:
        """Reads, or downloads, only the model's text files."""
        report = LoadReporter()
        self._adopt(native.Tokenizer.load(path_text(model, "model"), report.log, report.download))

    def _adopt(self, tokenizer: native.Tokenizer) -> Tokenizer:
        self._native = tokenizer
        self.vocab_size, self.bos_token_id, self.eos_token_id, self.chat_template = tokenizer.info()
        return self

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """By default with the tokenizer's own BOS, as a prompt is encoded."""
        if not isinstance(text, str):
            raise wrong_type("text", "a string", text)
        to_json({"text": text})
        if add_special_tokens:
            return self._native.encode_request(to_json({"prompt": text}))
        return self._native.encode(text)

    def decode(self, token_ids: Iterable[int]) -> str:
        """Special tokens are spelled out, and a broken character becomes U+FFFD."""
        ids = as_list(token_ids, "token_ids", "a list of integers")
        for token in ids:
            if not isinstance(token, numbers.Integral):
                raise wrong_type("each of token_ids", "an integer", token)
            if not 0 <= int(token) < self.vocab_size:
                raise ValueError(f"token_ids has {token}; ids are from 0 to {self.vocab_size - 1}")
        return self._native.decode([int(token) for token in ids])

    @overload
    def apply_chat_template(
        self, messages: Conversation, *, tokenize: Literal[True] = True, **options: Any
    ) -> list[int]: ...

    @overload
    def apply_chat_template(
        self, messages: Conversation, *, tokenize: Literal[False], **options: Any
    ) -> str: ...

    def apply_chat_template(
        self,
        messages: Conversation,
        *,
        tokenize: bool = True,
        tools: Sequence[Mapping[str, Any]] | None = None,
        add_generation_prompt: bool | None = None,
        continue_final_message: bool = False,
        **variables: Any,
    ) -> list[int] | str:
        """The ids that `LLM.chat` would run, or their decoding.

        The prompt either opens the assistant's turn, the default, or continues the final message.
        Further keywords are the template's variables.
        """
        fields = {
            "messages": as_list(messages, "messages", "a list of messages"),
            "tools": tools,
            "add_generation_prompt": add_generation_prompt,
            "continue_final_message": continue_final_message,
            "chat_template_kwargs": variables or None,
        }
        ids = self._native.encode_request(to_json(fields))
        return ids if tokenize else self._native.decode(ids)
