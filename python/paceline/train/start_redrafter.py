"""Starts a ReDrafter as a linear fit of the target's next state to this one and the token."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .batch import Batch
from .linear import whitening
from .redrafter import ReDrafter, ReDrafterConfig
from .start import fit_output
from .target import Target


def blank_redrafter(target: Target, draft_ids: Tensor | None = None) -> ReDrafter:
    vocabulary, width = target.embedding.shape
    # Half the published exit width: it drafts faster, and can take the target's `lm_head`.
    config = ReDrafterConfig(vocabulary, width, exit_dim=width)
    head = ReDrafter(config, draft_ids)
    head.to(target.device)
    return head


@torch.no_grad()
def start_redrafter(target: Target, batch: Batch) -> ReDrafter:
    head = blank_redrafter(target)
    width = head.config.hidden_size
    slots = batch.slots_with(1)
    embedded = target.embedding[batch.tokens[slots + 1]].float()
    head.rnn_w.weight.copy_(whitening(embedded, width))
    inputs = torch.cat([batch.final[slots].float(), functional.silu(head.rnn_w(embedded))], dim=1)
    to_state, rows = fit_output(target, inputs, batch.final[slots + 1])
    head.input_proj.weight.copy_(to_state)
    head.lm_head[-1].weight.copy_(rows)
    for unused_at_first in (head.rnn_u.weight, head.rnn_u.bias, head.input_proj.bias):
        unused_at_first.zero_()
    for block in head.lm_head[:-1]:
        nn.init.normal_(block.linear.weight, std=0.3 * width**-0.5)
    return head
