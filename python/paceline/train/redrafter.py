"""The ReDrafter head (arXiv 2403.09919): a recurrent state beside the target's hidden state."""

from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from .files import write_json, write_tensors


@dataclass(frozen=True)
class ReDrafterConfig:
    vocab_size: int
    hidden_size: int
    exit_dim: int
    num_draft_layers: int = 2
    rnn: bool = True


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, rows: Tensor) -> Tensor:
        return rows + functional.silu(self.linear(rows))


class ReDrafter(nn.Module):
    """Its `state_dict` has the names of its authors' layout. The embedding is the target's."""

    def __init__(self, config: ReDrafterConfig, draft_ids: Tensor | None = None) -> None:
        """`draft_ids` are the sorted ids worth guessing, to which an engine may trim `lm_head`."""
        super().__init__()
        self.config = config
        self.draft_ids = draft_ids
        width = config.hidden_size
        if config.rnn:
            self.rnn_w = nn.Linear(width, width, bias=False)
            self.rnn_u = nn.Linear(width, width)
        self.input_proj = (
            nn.Identity() if config.exit_dim == 2 * width else nn.Linear(2 * width, config.exit_dim)
        )
        self.lm_head = nn.Sequential(
            *(ResidualBlock(config.exit_dim) for _ in range(config.num_draft_layers)),
            nn.Linear(config.exit_dim, config.vocab_size, bias=False),
        )

    def forward(self, context: Tensor, embedded: Tensor) -> Tensor:
        """Logits, as [steps, slots, vocabulary].

        `context` is [slots, width]: the target's hidden state after its final norm. `embedded` is
        [steps, slots, width], and at step j slot i holds the embedding of token i+1+j, from which
        it predicts token i+2+j.
        """
        return self.lm_head[-1](self.states(context, embedded))

    def states(self, context: Tensor, embedded: Tensor) -> Tensor:
        """What the projection to the vocabulary reads."""
        state = torch.zeros_like(context)
        joined = []
        for step in embedded:
            if self.config.rnn:
                state = functional.silu(self.rnn_w(step) + self.rnn_u(state))
            else:
                state = state + step
            joined.append(torch.cat([context, state], dim=-1))
        return self.lm_head[:-1](self.input_proj(torch.stack(joined)))

    def save(self, folder: Path) -> None:
        write_tensors(folder / "model.safetensors", self.state_dict())
        if self.draft_ids is not None:
            write_tensors(folder / "draft_vocabulary.safetensors", {"ids": self.draft_ids})
        names = {"architectures": ["Drafter"], "model_type": "recurrent_drafting_drafter"}
        write_json(folder / "config.json", names | asdict(self.config))
