"""Random EAGLE-3 and ReDrafter heads for the tiny models, and their logits in PyTorch."""

import torch

from paceline.train.eagle3 import Eagle3, Eagle3Config
from paceline.train.redrafter import ReDrafter, ReDrafterConfig
from tiny_models import TINY_LLAMA

WIDTH = TINY_LLAMA["hidden_size"]
VOCABULARY = TINY_LLAMA["vocab_size"]
TARGET_LAYERS = 6
SOME_TOKENS = torch.arange(5, VOCABULARY, 3)


def randomise(head):
    """Norms start as ones, which would hide one that is skipped or swapped."""
    generator = torch.Generator().manual_seed(0)
    for name, parameter in head.named_parameters():
        mean, spread = (1, 0.3) if "norm" in name else (0, 0.1)
        parameter.data.normal_(mean, spread, generator=generator)
    return head


def make_eagle3(draft_ids=None, **changes):
    fields = {
        "vocab_size": VOCABULARY,
        "draft_vocab_size": VOCABULARY if draft_ids is None else len(draft_ids),
        "hidden_size": WIDTH,
        "intermediate_size": 100,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "feature_layers": (1, 4, 5),
        "rope_theta": 700.0,
    }
    return randomise(Eagle3(Eagle3Config(**fields | changes), draft_ids))


def make_redrafter(draft_ids=None, **changes):
    fields = {"vocab_size": VOCABULARY, "hidden_size": WIDTH, "exit_dim": 2 * WIDTH}
    return randomise(ReDrafter(ReDrafterConfig(**fields | changes), draft_ids))


def features_of(target, head, tokens):
    """From transformers, and rounded as the engine stores them."""
    with torch.no_grad():
        states = target(torch.tensor([tokens]), output_hidden_states=True).hidden_states
    layers = head.config.feature_layers if isinstance(head, Eagle3) else [-1]
    return torch.cat([states[layer][0] for layer in layers], dim=-1).bfloat16().float()


def unrolled_logits(head, features, embedding, tokens, steps):
    """[steps, slots, logits], for as many slots as `tokens` allows."""
    slots = len(tokens) - steps
    shifted = torch.tensor([tokens[1 + step :][:slots] for step in range(steps)])
    return head(features[:slots], embedding[shifted])
