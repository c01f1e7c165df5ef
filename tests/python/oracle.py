"""What transformers makes of a model, in f32."""

import torch
from transformers import AutoModelForCausalLM


def load_oracle(folder):
    # The other ways to run experts refuse odd sizes, and hide their products from rounding.py.
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, experts_implementation="eager"
    )
    return model.requires_grad_(False)


def logprobs_of(model, tokens, **options):
    """Of each token but the first."""
    logits = model(torch.tensor([tokens]), **options).logits[0, :-1]
    return logits.log_softmax(-1)[range(len(tokens) - 1), tokens[1:]]


def oracle_logprobs(folder, tokens):
    return logprobs_of(load_oracle(folder), tokens)
