"""The prompts to answer: the user's, or the model's own (Magpie, arXiv 2406.08464)."""

import random
from collections.abc import Mapping

from .engine import Engine
from .errors import TrainingError
from .prompt_file import Prompt, user_message
from .target import Target

LONGEST_PROMPT = 2048
LONGEST_OWN_PROMPT = 80
_PLACEHOLDER = "PACELINE-PLACEHOLDER"


class Prompts:
    def __init__(self, target: Target, given: Mapping[int, Prompt] | None) -> None:
        self._tokenizer = target.tokenizer
        self._longest = min(LONGEST_PROMPT, target.config.max_position_embeddings // 2)
        checked = {tuple(self._checked(*line)) for line in (given or {}).items()}
        self.given = [list(tokens) for tokens in sorted(checked)]
        random.Random(0).shuffle(self.given)

    def take(self, engine: Engine, numbers: range) -> list[list[int]]:
        """These places of an endless sequence of prompts, which may repeat."""
        if self.given:
            return [self.given[number % len(self.given)] for number in numbers]
        opening = self._opening()
        sampling = {"temperature": 1, "top_k": 0, "top_p": 0.98, "repetition_penalty": 1}
        lengths = {"min_tokens": 2, "max_tokens": min(LONGEST_OWN_PROMPT, self._longest // 2)}
        request = {"prompt": opening, **sampling, **lengths}
        written = engine.complete([{**request, "seed": number} for number in numbers])
        return [self._encode(user_message(choice["text"].strip())) for choice in written]

    def _opening(self) -> list[int]:
        """What comes before a user's words, so that the model goes on to write them."""
        if not self._tokenizer.chat_template:
            return self._encode("")
        before = self._render(user_message(_PLACEHOLDER)).partition(_PLACEHOLDER)[0]
        return self._tokenize(before.rstrip(" "), add_special_tokens=False)

    def _checked(self, line: int, prompt: Prompt) -> list[int]:
        try:
            tokens = self._encode(prompt)
        except Exception as error:  # A template may raise anything.
            raise TrainingError(f"the prompt on line {line} cannot be encoded: {error}") from error
        if len(tokens) > self._longest:
            raise TrainingError(
                f"the prompt on line {line} has {len(tokens)} tokens; the limit is {self._longest}"
            )
        return tokens

    def _encode(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str):
            return self._tokenize(prompt, add_special_tokens=True)
        if not self._tokenizer.chat_template:
            return self._encode("\n\n".join(message["content"] for message in prompt))
        return self._tokenize(self._render(prompt), add_special_tokens=False)

    def _render(self, messages: Prompt) -> str:
        render = self._tokenizer.apply_chat_template
        return str(render(messages, tokenize=False, add_generation_prompt=True))

    def _tokenize(self, text: str, *, add_special_tokens: bool) -> list[int]:
        tokens = list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens))
        start = self._tokenizer.bos_token_id
        return tokens or [self._tokenizer.eos_token_id if start is None else start]
