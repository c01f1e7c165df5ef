"""How many tokens a step a head earns on greedy text, drafting a tree as an engine would."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .batch import Batch, batches
from .corpus import Text
from .student import Student

NODES = 4


@dataclass(frozen=True)
class Acceptance:
    tokens_a_step: float
    # The share of positions at which the likeliest guess is right.
    first_guess: float


@torch.no_grad()
def measure(student: Student, texts: Sequence[Text]) -> Acceptance:
    tokens = steps = right = guesses = 0
    for batch in batches(texts, 512, student.target.device):
        paths, depths = best_trees(student, batch)
        truth = torch.stack([batch.ahead(2 + depth) for depth in range(NODES)], dim=1)
        matched = (paths == truth[:, None]).cumprod(dim=2).sum(dim=2)
        accepted = torch.where(matched >= depths, depths, 0).amax(dim=1).tolist()
        drafting = batch.starts_draft & (batch.tokens_after >= 2)
        right += int((matched[drafting, 0] > 0).sum())
        guesses += int(drafting.sum())
        # A step starts where the last one ended, so easy stretches hold fewer steps.
        slot, can_draft, after = 0, drafting.tolist(), batch.tokens_after.tolist()
        while slot < len(accepted):
            earned = 1
            if can_draft[slot]:
                earned = min(accepted[slot] + 1, after[slot] - 1)
                tokens, steps = tokens + earned, steps + 1
            slot += earned
    return Acceptance(tokens / max(steps, 1), right / max(guesses, 1))


def best_trees(student: Student, batch: Batch) -> tuple[Tensor, Tensor]:
    """Each slot's likeliest nodes: paths as [slots, node, depth], padded with -1, and depths."""
    device = batch.tokens.device
    slots = torch.arange(len(batch.tokens), device=device)
    path = torch.full((len(slots), NODES), -1, device=device)
    score = torch.zeros(len(slots), device=device)
    open_paths, open_scores, chosen = path[:, None][:, :0], score[:, None][:, :0], []
    places = student.chooser.for_measuring(batch)
    projection, ids = student.projection(places), student.draft_ids[places]
    for _ in range(NODES):
        depth = (path >= 0).sum(dim=1)
        fed = torch.cat([batch.ahead(1)[None], path.T[: int(depth.max())].clamp(min=0)])
        logits = student.states(batch, fed)[depth, slots].to(student.dtype) @ projection
        logprobs, rows = logits.float().log_softmax(dim=-1).topk(NODES)
        children = path[:, None].repeat(1, NODES, 1)
        children[slots, :, depth] = ids[rows]
        open_paths = torch.cat([open_paths, children], dim=1)
        open_scores = torch.cat([open_scores, score[:, None] + logprobs], dim=1)
        score, best = open_scores.max(dim=1)
        open_scores[slots, best] = -torch.inf
        path = open_paths[slots, best]
        chosen.append(path)
    paths = torch.stack(chosen, dim=1)
    return paths, (paths >= 0).sum(dim=2)
