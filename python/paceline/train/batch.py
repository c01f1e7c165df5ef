"""Texts laid end to end, with one slot for each token."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from .corpus import Text


class Batch:
    def __init__(self, texts: Sequence[Text], device: torch.device) -> None:
        self.lengths = [len(text.tokens) for text in texts]
        self.tokens = torch.cat([text.tokens for text in texts]).to(device)
        states = torch.cat([text.states for text in texts]).to(device)
        width = states.shape[1] // 4
        self.features, self.final = states.split([3 * width, width], dim=1)

        def each_slot(values: Sequence[int]) -> Tensor:
            return torch.tensor(values).repeat_interleave(torch.tensor(self.lengths)).to(device)

        positions = torch.cat([torch.arange(length) for length in self.lengths]).to(device)
        self.tokens_after = each_slot(self.lengths) - 1 - positions
        # The first position's states are outliers, which no draft starts from.
        self.is_own = positions >= each_slot([max(text.own_start - 1, 1) for text in texts])
        self.starts_draft = positions >= each_slot([text.answer_start - 1 for text in texts])

    def ahead(self, distance: int) -> Tensor:
        """For each slot, the token this far on. Past a text's end it means nothing."""
        return self.tokens.roll(-distance)

    def slots_with(self, tokens_after: int) -> Tensor:
        """The slots to learn from, among those with at least so many tokens to come."""
        return (self.is_own & (self.tokens_after >= tokens_after)).nonzero()[:, 0]


def batches(texts: Iterable[Text], slots: int, device: torch.device) -> Iterator[Batch]:
    """Whole texts, until each batch has at least this many slots."""
    group: list[Text] = []
    for text in texts:
        group.append(text)
        if sum(len(text.tokens) for text in group) >= slots:
            yield Batch(group, device)
            group = []
    if group:
        yield Batch(group, device)
