"""Records group beam search's answers from transformers 4.55, the last release that has it.

Run it again only if the tiny Llama or the cases change:

    .venv/bin/python -m pip install --no-deps --target .venv/old \\
        transformers==4.55.4 tokenizers==0.21.4 huggingface-hub==0.36.0 kernels==0.9.0
    PYTHONPATH=.venv/old .venv/bin/python tests/python/record_group_beams.py
"""

import json
import tempfile
from pathlib import Path

import transformers

from beam_cases import (
    BEAM_SHAPES,
    EOS,
    RECORDED_GROUPS,
    beam_requests,
    beams_of,
    prompt_of,
    weights_digest,
)
from tiny_models import make_tiny_llama

PAD = 7


def records(folder):
    oracle = transformers.AutoModelForCausalLM.from_pretrained(folder)
    yield {"transformers": transformers.__version__, "weights": weights_digest(folder)}
    for name, shape in BEAM_SHAPES.items():
        if "num_beam_groups" in shape:
            for request in beam_requests(shape):
                yield {"case": name, **beams_of(oracle, request)}

    shape = BEAM_SHAPES["groups of one"] | {"n": 4, "max_tokens": 8, "early_stopping": True}
    shape["logit_bias"] = {str(EOS): 4.0, str(PAD): 3.0}
    for pad in (EOS, PAD):
        for seed in range(6):
            request = shape | {"prompt": prompt_of(9, seed)}
            yield {"case": f"padded with {pad}", **beams_of(oracle, request, pad)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = [
            json.dumps(r, separators=(",", ":")) for r in records(make_tiny_llama(Path(scratch)))
        ]
    RECORDED_GROUPS.write_text("\n".join(lines) + "\n")
