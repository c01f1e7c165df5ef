"""Random LoRA adapters, saved by PEFT, which is also their oracle."""

import zlib

import numpy as np
import torch
from peft import LoraConfig, PeftModel, get_peft_model

from oracle import load_oracle, logprobs_of


@torch.no_grad()
def make_adapter(base, folder, *, seed=0, spread=0.06, **settings):
    """By default it adapts every linear layer but the head."""
    config = LoraConfig(**{"r": 5, "lora_alpha": 9, "target_modules": "all-linear"} | settings)
    model = get_peft_model(load_oracle(base), config)
    # PEFT starts lora_B at 0, which would hide every mistake.
    for name, parameter in model.named_parameters():
        if "lora_" in name:
            dice = np.random.RandomState([seed, zlib.crc32(name.encode())])
            parameter.copy_(torch.from_numpy(dice.normal(0, spread, parameter.shape)))
    model.save_pretrained(folder, save_embedding_layers=False)
    return folder


def adapted_logprobs(base, adapter, tokens):
    return logprobs_of(PeftModel.from_pretrained(load_oracle(base), adapter), tokens)
