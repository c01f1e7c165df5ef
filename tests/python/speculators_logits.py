"""HEAD IN OUT: the `speculators` package's logits. Runs in its own environment.

For EAGLE-3 they are three steps' at every slot, and for DFlash those of the block at one anchor.
"""

import sys

import torch
from safetensors.torch import load_file
from speculators import SpeculatorModel, SpeculatorModelConfig

folder, given, result = sys.argv[1:]
config = SpeculatorModelConfig.from_pretrained(folder)
config.transformer_layer_config._attn_implementation = "eager"
head = SpeculatorModel.from_pretrained(folder, config=config, dtype=torch.float32)
# It borrows a missing matrix only if it finds a NaN there, in memory that was never initialised.
stored = load_file(f"{folder}/model.safetensors")
for name in {"embed_tokens.weight", "lm_head.weight"} - stored.keys():
    head.get_parameter(name).data.fill_(torch.nan)
head.load_verifier_weights()
text = torch.load(given)
features, tokens = text["features"][None], text["tokens"][None]
documents = torch.zeros_like(tokens)
with torch.no_grad(), torch.compiler.set_stance("force_eager"):
    if config.speculators_model_type == "dflash":
        is_anchor = torch.arange(tokens.shape[1])[None] == text["anchor"]
        unused = features[..., : head.fc.out_features]
        rows = head._backbone_forward(features, tokens, is_anchor, unused, documents, max_anchors=1)
        logits = list(rows[1][0, 0 if config.sample_from_anchor else 1 :])
    else:
        logits = []
        head.lm_head.register_forward_hook(lambda _, __, output: logits.append(output[0]))
        head(features[:, :-1], tokens[:, 1:], documents[:, 1:], ttt_steps=3)
torch.save(torch.stack(logits), result)
