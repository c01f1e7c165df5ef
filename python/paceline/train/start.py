"""What both kinds of head take from the target before their first step."""

from collections.abc import Sequence

from torch import Tensor

from .batch import Batch, batches
from .corpus import Text
from .linear import principal, regress, size
from .target import Target
from .vocabulary import COMMON_TOKENS

SAMPLE_SLOTS = 16384


def sample(target: Target, texts: Sequence[Text]) -> Batch:
    return next(batches(texts, SAMPLE_SLOTS, target.device))


def fit_output(target: Target, inputs: Tensor, final: Tensor) -> tuple[Tensor, Tensor]:
    """The target's logits at `final`, fitted as a map from `inputs` to a state, then an `lm_head`.

    That `lm_head` is the target's in another basis, in which the state has size 1, its numbers
    matter about equally, and the last matter least.
    """
    # Taking one vector from every row changes no probability.
    rows = target.lm_head.float() - target.lm_head[:COMMON_TOKENS].float().mean(0)
    sizes, directions = principal(rows[:COMMON_TOKENS], rows.shape[1])
    scales = (sizes / sizes.mean() + 0.01) ** 0.75
    to_state = regress(inputs, final.float() @ (directions.T * scales), damping=0.3)
    state_size = size(inputs[::8] @ to_state.T)
    return to_state / state_size, rows @ (directions.T * state_size / scales)
