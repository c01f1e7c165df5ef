"""A model's tokenizer."""

from __future__ import annotations

import functools
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, overload

from ._engine_args import path_text
from ._extension import native
from ._json import to_json, wrong_type
from ._progress import LoadReporter
from ._prompts import Conversation, as_list


class Encoding(dict[str, Any]):
    """`input_ids` and `attention_mask`, as keys and as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Tokenizer:
    """A model's tokenizer and chat template, with the method names of transformers."""

    vocab_size: int
    bos_token_id: int | None
    eos_token_id: int | None
    pad_token_id: int | None
    unk_token_id: int | None
    bos_token: str | None
    eos_token: str | None
    pad_token: str | None
    unk_token: str | None
    all_special_ids: list[int]
    """Those that `skip_special_tokens` leaves out."""
    chat_template: str
    """Jinja source; empty if the model has none."""

    def __init__(self, model: str | os.PathLike[str]) -> None:
        """Reads, or downloads, only the model's text files."""
        report = LoadReporter()
        self._adopt(native.Tokenizer.load(path_text(model, "model"), report.log, report.download))

    def _adopt(self, tokenizer: native.Tokenizer) -> Tokenizer:
        self._native = tokenizer
        self.vocab_size, bos, eos, self.chat_template, pad, unk, specials = tokenizer.info()
        self.bos_token_id, self.eos_token_id, self.pad_token_id, self.unk_token_id = (
            bos,
            eos,
            pad,
            unk,
        )
        self.bos_token, self.eos_token, self.pad_token, self.unk_token = (
            None if token is None else tokenizer.token_name(token) for token in (bos, eos, pad, unk)
        )
        self.all_special_ids = specials
        self._specials = frozenset(specials)
        return self

    def __len__(self) -> int:
        return self.vocab_size

    def __call__(
        self,
        text: str | Iterable[str],
        *,
        add_special_tokens: bool = True,
        truncation: bool = False,
        max_length: int | None = None,
    ) -> Encoding:
        """Encodes one text or many, as lists. Nothing is padded."""
        texts = [text] if isinstance(text, str) else as_list(text, "text", "a string or a list")
        ids = [
            self.encode(one, add_special_tokens, truncation=truncation, max_length=max_length)
            for one in texts
        ]
        masks = [[1] * len(one) for one in ids]
        if isinstance(text, str):
            return Encoding(input_ids=ids[0], attention_mask=masks[0])
        return Encoding(input_ids=ids, attention_mask=masks)

    def encode(
        self,
        text: str,
        add_special_tokens: bool = True,
        *,
        truncation: bool = False,
        max_length: int | None = None,
    ) -> list[int]:
        """By default with the tokenizer's own BOS, as a prompt is encoded."""
        if not isinstance(text, str):
            raise wrong_type("text", "a string", text)
        to_json({"text": text})
        if add_special_tokens:
            ids = self._native.encode_request(to_json({"prompt": text}))
        else:
            ids = self._native.encode(text)
        if not truncation and max_length is None:
            return ids
        if not truncation or max_length is None or max_length < 1:
            raise ValueError("truncation=True and a max_length of 1 or more need each other")
        if len(ids) <= max_length:
            return ids
        closing = self._closing_tokens if add_special_tokens else []
        return ids[: max(max_length - len(closing), 0)] + closing

    @functools.cached_property
    def _closing_tokens(self) -> list[int]:
        """What the tokenizer puts after a text, which a cut must keep."""
        frame, framed = self.encode(""), self.encode("a")
        opening = len(os.path.commonprefix([frame, framed]))
        return frame[opening:]

    def decode(
        self,
        token_ids: int | Iterable[int],
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: Literal[False] | None = None,
    ) -> str:
        """Special tokens are spelled out by default, and a broken character becomes U+FFFD."""
        if clean_up_tokenization_spaces:
            raise ValueError("clean_up_tokenization_spaces must be False: spaces are kept")
        return self._native.decode(self._checked_ids(token_ids, skip_special_tokens))

    def batch_decode(
        self,
        sequences: Iterable[int | Iterable[int]],
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: Literal[False] | None = None,
    ) -> list[str]:
        """`decode`, for each."""
        return [
            self.decode(ids, skip_special_tokens, clean_up_tokenization_spaces)
            for ids in as_list(sequences, "sequences", "a list of lists of integers")
        ]

    def tokenize(self, text: str, add_special_tokens: bool = False) -> list[str]:
        """A text's tokens, as the tokenizer's file spells them."""
        return self.convert_ids_to_tokens(self.encode(text, add_special_tokens))

    @overload
    def convert_ids_to_tokens(self, ids: int, skip_special_tokens: bool = False) -> str: ...

    @overload
    def convert_ids_to_tokens(
        self, ids: Iterable[int], skip_special_tokens: bool = False
    ) -> list[str]: ...

    def convert_ids_to_tokens(
        self, ids: int | Iterable[int], skip_special_tokens: bool = False
    ) -> str | list[str]:
        """As the tokenizer's file spells them, such as "Ġthe"."""
        is_one = isinstance(ids, numbers.Integral)
        kept = self._checked_ids(ids, skip_special_tokens and not is_one)
        names = [self._native.token_name(token) for token in kept]
        return names[0] if is_one else names

    @overload
    def convert_tokens_to_ids(self, tokens: str) -> int | None: ...  # type: ignore[overload-overlap]

    @overload
    def convert_tokens_to_ids(self, tokens: Iterable[str]) -> list[int | None]: ...

    def convert_tokens_to_ids(self, tokens: str | Iterable[str]) -> int | None | list[int | None]:
        """A name that is no token gives `unk_token_id`."""
        if isinstance(tokens, str):
            return self._ids_by_name.get(tokens, self.unk_token_id)
        names = as_list(tokens, "tokens", "a string or a list of strings")
        return [self._ids_by_name.get(name, self.unk_token_id) for name in names]

    def get_vocab(self) -> dict[str, int]:
        """Each token's id, by its name."""
        return dict(self._ids_by_name)

    @functools.cached_property
    def _ids_by_name(self) -> dict[str, int]:
        names = map(self._native.token_name, range(self.vocab_size))
        return {name: token for token, name in enumerate(names) if name}

    def _checked_ids(self, token_ids: Any, skip_special_tokens: bool) -> list[int]:
        if isinstance(token_ids, numbers.Integral):
            token_ids = [token_ids]
        ids = as_list(token_ids, "token_ids", "a list of integers")
        for token in ids:
            if not isinstance(token, numbers.Integral):
                raise wrong_type("each of token_ids", "an integer", token)
            if not 0 <= int(token) < self.vocab_size:
                raise ValueError(f"token_ids has {token}; ids are from 0 to {self.vocab_size - 1}")
        return [
            int(token) for token in ids if not (skip_special_tokens and token in self._specials)
        ]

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
