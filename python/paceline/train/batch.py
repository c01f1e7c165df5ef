"""Texts laid end to end, with one slot for each token that there is to learn from."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from .corpus import Text


class Batch:
    def __init__(self, texts: Sequence[Text], device: torch.device) -> None:
        def joined(parts: Iterable[Tensor]) -> Tensor:
            return torch.cat(list(parts)).to(device)

        self.texts = texts
        width = texts[0].states.shape[1] // 4
        self.lengths = [len(text.tokens) - text.first_slot for text in texts]
        self.tokens = joined(text.tokens[text.first_slot :] for text in texts)
        states = joined(text.states[text.first_slot :] for text in texts)
        self.features, self.final = states.split([3 * width, width], dim=1)
        self.tokens_after = joined(torch.arange(length).flip(0) for length in self.lengths)
        self.starts_draft = joined(
            torch.arange(t.first_slot, len(t.tokens)) >= t.answer_start - 1 for t in texts
        )
        # The slots before those, with each one's next token. They are only attended to.
        self.past_lengths = [text.first_slot for text in texts]
        self.past_features = joined(text.states[: text.first_slot, : 3 * width] for text in texts)
        self.past_tokens = joined(text.tokens[1 : text.first_slot + 1] for text in texts)

    def ahead(self, distance: int) -> Tensor:
        """For each slot, the token this far on. Past a text's end it means nothing."""
        return self.tokens.roll(-distance)

    def slots_with(self, tokens_after: int) -> Tensor:
        """The slots with at least so many tokens to come."""
        return (self.tokens_after >= tokens_after).nonzero()[:, 0]


def batches(texts: Iterable[Text], slots: int, device: torch.device) -> Iterator[Batch]:
    """Whole texts, until each batch has at least this many slots."""
    group: list[Text] = []
    for text in texts:
        group.append(text)
        if sum(len(text.tokens) - text.first_slot for text in group) >= slots:
            yield Batch(group, device)
            group = []
    if group:
        yield Batch(group, device)
