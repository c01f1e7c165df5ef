"""HEAD IN OUT: the `speculators` package's logits for three steps. Runs in its own environment."""

import sys

import torch
from speculators import SpeculatorModel, SpeculatorModelConfig

folder, given, result = sys.argv[1:]
config = SpeculatorModelConfig.from_pretrained(folder)
config.transformer_layer_config._attn_implementation = "eager"
head = SpeculatorModel.from_pretrained(folder, config=config, dtype=torch.float32)
logits = []
head.lm_head.register_forward_hook(lambda _, __, output: logits.append(output[0]))
text = torch.load(given)
tokens = text["tokens"][None, 1:]
with torch.no_grad(), torch.compiler.set_stance("force_eager"):
    head(text["features"][None, :-1], tokens, torch.zeros_like(tokens), ttt_steps=3)
torch.save(torch.stack(logits), result)
