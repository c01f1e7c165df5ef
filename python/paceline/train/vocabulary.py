"""Which tokens a batch scores. A head can guess any, but to score all would cost the most by far.

Its projection is frozen, so what it learns about some tokens' logits carries over to the rest.
"""

import torch
from torch import Tensor

from .batch import Batch
from .corpus import Text
from .target import Target

# Tokenizers number their tokens roughly by frequency, so these are the lowest ids.
COMMON_TOKENS = 8192
TRAINED_TOKENS = 5120
RIVALS_A_TEXT = 384
RIVALS_AMONG = 16384


class TokenChooser:
    """Its results are places in `draft_ids`."""

    def __init__(self, target: Target, draft_ids: Tensor) -> None:
        self._target = target
        self._draft_ids = draft_ids
        self._rivals: dict[Text, Tensor] = {}

    def for_training(self, batch: Batch) -> Tensor:
        """The texts' tokens, those that the target nearly chose, and a sample of the others."""
        ids = self._draft_ids
        if len(ids) <= TRAINED_TOKENS:
            return torch.arange(len(ids), device=ids.device)
        priority = 1 / (1 + torch.rand(len(ids), device=ids.device) * ids)
        priority += 2 * torch.isin(ids, torch.cat([self._rivals_in(t) for t in batch.texts]))
        priority += 4 * torch.isin(ids, torch.cat([batch.tokens, batch.past_tokens]))
        return priority.topk(TRAINED_TOKENS, sorted=False).indices

    def for_measuring(self, batch: Batch) -> Tensor:
        """Nothing of the answers enters. The engine's own list is longer."""
        ids = self._draft_ids
        prompts = torch.cat([text.tokens[: text.answer_start] for text in batch.texts])
        is_common = torch.arange(len(ids), device=ids.device) < COMMON_TOKENS
        return (is_common | torch.isin(ids, prompts.to(ids.device))).nonzero()[:, 0]

    def _rivals_in(self, text: Text) -> Tensor:
        if text not in self._rivals:
            final = text.states[text.first_slot :, -self._target.lm_head.shape[1] :]
            closest = []
            for rows in final.to(self._target.device).split(256):
                logits = self._target.logits(rows, slice(RIVALS_AMONG))
                closest.append(logits.sub_(logits.amax(1, keepdim=True)).amax(0))
            best = torch.stack(closest).amax(0).float()
            self._rivals[text] = best.topk(min(RIVALS_A_TEXT, len(best))).indices
        return self._rivals[text]
