"""What both kinds of head take from the target before their first step."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .batch import Batch, batches
from .corpus import Text
from .linear import principal, regress, size
from .target import Target

DRAFT_VOCABULARY = 8192
SAMPLE_SLOTS = 12288


def sample(target: Target, texts: Sequence[Text]) -> Batch:
    return next(batches(texts, SAMPLE_SLOTS, target.device))


def choose_draft_ids(target: Target, texts: Sequence[Text]) -> Tensor:
    """The likeliest tokens, sorted. A small corpus shows too few, so two estimates join it."""
    count = len(target.lm_head)
    tokens = torch.cat([text.tokens[text.own_start :] for text in texts])
    seen = torch.bincount(tokens, minlength=count).to(target.device) / len(tokens)
    final = sample(target, texts).final[::8].to(target.lm_head.dtype)
    parts = ((rows @ target.lm_head.T).float().softmax(-1).sum(0) for rows in final.split(256))
    expected = sum(parts) / len(final)
    # Tokenizers number their tokens roughly by frequency, over far more kinds of text.
    by_rank = (torch.arange(count, device=target.device) + 300.0) ** -1.5
    share = seen + expected + by_rank / by_rank.sum()
    return share.topk(min(DRAFT_VOCABULARY, count)).indices.sort().values


def fit_output(
    target: Target, draft_ids: Tensor, inputs: Tensor, final: Tensor
) -> tuple[Tensor, Tensor]:
    """The target's logits at `final`, fitted as a map from `inputs` to a state, then an `lm_head`.

    That `lm_head` is the target's in another basis, in which the state has size 1, its numbers
    matter about equally, and the last matter least.
    """
    # Taking one vector from every row changes no probability.
    rows = target.lm_head.float() - target.lm_head[draft_ids].float().mean(0)
    sizes, directions = principal(rows[draft_ids], rows.shape[1])
    scales = (sizes / sizes.mean() + 0.01) ** 0.75
    to_state = regress(inputs, final.float() @ (directions.T * scales), damping=0.3)
    state_size = size(inputs[::8] @ to_state.T)
    return to_state / state_size, rows @ (directions.T * state_size / scales)
