"""Requests for beam search, and how transformers is asked for their answers."""

import hashlib
import itertools
from pathlib import Path

import torch
from safetensors.numpy import load_file

EOS = 2
RECORDED_GROUPS = Path(__file__).parent / "recorded" / "group_beams.jsonl"


def prompt_of(length, seed):
    return torch.randint(3, 301, (length,), generator=torch.Generator().manual_seed(seed)).tolist()


def generate(oracle, request, pad=EOS):
    """What transformers makes of a request that does not sample."""
    names = {"max_tokens": "max_new_tokens", "min_tokens": "min_new_tokens"}
    names["n"] = "num_return_sequences"
    options = {names.get(key, key): value for key, value in request.items()}
    prompt = torch.tensor([options.pop("prompt")])
    options.pop("temperature", None)
    if bias := options.pop("logit_bias", None):
        options["sequence_bias"] = [[[int(token)], value] for token, value in bias.items()]
    output = oracle.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        pad_token_id=pad,
        return_dict_in_generate=True,
        output_scores=True,
        **options,
    )
    rows = output.sequences[:, prompt.shape[1] :].tolist()
    return [row[: row.index(EOS) + 1] if EOS in row else row for row in rows], output


BEAM_SHAPES = {
    "plain": {"num_beams": 4},
    "wide": {"num_beams": 9, "no_repeat_ngram_size": 1},
    "penalised": {"num_beams": 3, "repetition_penalty": 1.4, "min_tokens": 4},
    "groups": {"num_beams": 6, "num_beam_groups": 3, "diversity_penalty": 0.8},
    "groups of one": {"num_beams": 4, "num_beam_groups": 4, "diversity_penalty": 2.0},
    "penalised groups": {
        "num_beams": 6,
        "num_beam_groups": 2,
        "diversity_penalty": 0.3,
        "repetition_penalty": 1.2,
        "no_repeat_ngram_size": 2,
    },
}


def beam_requests(shape):
    # The bias makes some beams end early and others reach the limit, where the rules differ.
    cases = itertools.product([False, True, "never"], [1.0, 0.0, 2.0, -0.5], [2.0, 3.5])
    return [
        {
            **shape,
            "prompt": prompt_of(25 + seed, seed),
            "n": shape["num_beams"],
            "max_tokens": 6 + seed % 7,
            "early_stopping": early_stopping,
            "length_penalty": length_penalty,
            "logit_bias": {str(EOS): bias},
        }
        for seed, (early_stopping, length_penalty, bias) in enumerate(cases)
    ]


def beams_of(oracle, request, pad=EOS):
    tokens, output = generate(oracle, request, pad)
    scores = [round(score, 5) for score in output.sequences_scores.tolist()]
    return {"request": request, "tokens": tokens, "scores": scores}


def weights_digest(folder):
    tensors = load_file(folder / "model.safetensors")
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()
