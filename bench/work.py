"""The work that every engine is given."""

import random
from dataclasses import dataclass

# Ordinary tokens in the vocabulary of any published model.
TOKEN_IDS = range(1_000, 30_000)


@dataclass(frozen=True)
class Work:
    """Requests that arrive together: random token ids, decoded greedily with EOS ignored."""

    requests: int
    prompt_tokens: int
    new_tokens: int

    @staticmethod
    def streams(count: int, new_tokens: int | None = None) -> "Work":
        return Work(count, 16, new_tokens or (96 if count == 1 else 64))

    @staticmethod
    def prompt(tokens: int) -> "Work":
        return Work(1, tokens, 1)

    @property
    def name(self) -> str:
        if self.new_tokens == 1:
            return f"prompt of {self.prompt_tokens:,}"
        return f"{self.requests} stream{'s' if self.requests > 1 else ''}"

    @property
    def counted_tokens(self) -> int:
        """What a speed counts: a prompt's own tokens, or the streams' new ones."""
        return self.requests * (self.prompt_tokens if self.new_tokens == 1 else self.new_tokens)

    def warm_up(self) -> "Work":
        """The same shapes, briefly."""
        return Work(self.requests, min(self.prompt_tokens, 256), min(self.new_tokens, 8))

    def prompts(self, seed: int) -> list[list[int]]:
        generator = random.Random(seed)
        return [generator.choices(TOKEN_IDS, k=self.prompt_tokens) for _ in range(self.requests)]
