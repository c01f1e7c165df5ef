"""Distillation: each step of a draft learns the target's whole distribution."""

import torch

from .batch import Batch
from .student import Student

# Below 1, because a guess counts only when it is the target's own pick.
TEACHER_TEMPERATURE = 0.7
STEP_WEIGHT = 0.6


def add_gradients(student: Student, batch: Batch, steps: int) -> None:
    """Of the cross-entropy, over drafts of this many steps."""
    states = student.states(batch, torch.stack([batch.ahead(1 + step) for step in range(steps)]))
    places = student.chooser.for_training(batch)
    projection = student.projection(places)
    wanted = student.target.logits(batch.final, student.draft_ids[places])
    wanted = wanted.div_(TEACHER_TEMPERATURE).softmax(-1)
    outputs, gradients = [], []
    for step in range(steps):
        slots = batch.slots_with(1 + step)
        logits = states[step, slots].to(student.dtype) @ projection
        # The gradient is this difference, and to say so spares passes over the logits.
        error = logits.detach().softmax(-1).sub_(wanted[slots + 1 + step])
        outputs.append(logits)
        gradients.append(error.mul_(STEP_WEIGHT**step / len(batch.tokens)))
    torch.autograd.backward(outputs, gradients)
