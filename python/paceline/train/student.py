"""Either kind of head, as training and measuring see it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .batch import Batch
from .eagle3 import Eagle3, Past
from .redrafter import ReDrafter
from .target import Target, product_type
from .vocabulary import TokenChooser


@dataclass
class Student:
    head: Eagle3 | ReDrafter
    target: Target
    # The tokens that it can guess. Only a head of release 0.1 lacks any.
    draft_ids: Tensor

    def __post_init__(self) -> None:
        """The projection to the vocabulary stays as the target taught it, which is far more."""
        device = self.target.device
        self.dtype = product_type(device)
        self.head.to(device)
        self.draft_ids = self.draft_ids.to(device)
        self.chooser = TokenChooser(self.target, self.draft_ids)
        if isinstance(self.head, Eagle3):
            rows = self.head.lm_head.weight.requires_grad_(False)
        else:
            rows = self.head.lm_head[-1].weight.requires_grad_(False)[self.draft_ids]
        self._rows = rows.to(self.dtype)

    def states(self, batch: Batch, tokens: Tensor) -> Tensor:
        """[steps, slots, width], after each slot is fed its column of `tokens`."""
        embedding = self.target.embedding
        embedded = embedding[tokens].to(self.dtype)
        with torch.autocast(tokens.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            if isinstance(self.head, ReDrafter):
                return self.head.states(batch.final.to(self.dtype), embedded)
            past = Past(
                batch.past_features.to(self.dtype), embedding[batch.past_tokens], batch.past_lengths
            )
            return self.head.states(batch.features.to(self.dtype), embedded, batch.lengths, past)

    def projection(self, places: Tensor) -> Tensor:
        """What turns states of `dtype` into the logits of these places in `draft_ids`."""
        return self._rows[places].T
