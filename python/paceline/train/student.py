"""Either kind of head, as training and measuring see it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .batch import Batch
from .eagle3 import Eagle3
from .redrafter import ReDrafter
from .target import Target, product_type


@dataclass
class Student:
    head: Eagle3 | ReDrafter
    target: Target
    draft_ids: Tensor

    def __post_init__(self) -> None:
        """The projection to the vocabulary stays as the target taught it, which is far more."""
        device = self.target.device
        self.dtype = product_type(device)
        self.head.to(device)
        self.draft_ids = self.draft_ids.to(device)
        if isinstance(self.head, Eagle3):
            rows = self.head.lm_head.weight.requires_grad_(False)
        else:
            rows = self.head.lm_head[-1].weight.requires_grad_(False)[self.draft_ids]
        self._rows = rows.to(self.dtype)
        self._teacher_rows = self.target.lm_head[self.draft_ids]

    def states(self, batch: Batch, tokens: Tensor) -> Tensor:
        """[steps, slots, width], after each slot is fed its column of `tokens`."""
        embedded = self.target.embedding[tokens]
        with torch.autocast(tokens.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            if isinstance(self.head, Eagle3):
                return self.head.states(batch.features.to(self.dtype), embedded, batch.lengths)
            return self.head.states(batch.final.to(self.dtype), embedded)

    def logits(self, states: Tensor) -> Tensor:
        return states.to(self.dtype) @ self._rows.T

    def teacher_logits(self, final: Tensor) -> Tensor:
        return final.to(self.dtype) @ self._teacher_rows.T
