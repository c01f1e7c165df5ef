"""A published model's logprobs, against transformers in f32."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from commands import run_batch

QUESTIONS = [
    "Why is the sky blue?",
    "Write a Python function that reverses a linked list.",
    "Übersetze ins Englische: Der Hund schläft im Garten.",
    "What is 17 times 23? Show the steps.",
    "Tell a short story about a lighthouse keeper.",
    "List five rivers of Europe, with their lengths.",
    "Write a polite email that declines a meeting.",
    "Explain what a hash table is to a child.",
    # Long enough for more than one segment of attention.
    "Summarise this: " + " ".join(f"On day {day} we walked {day * 3} miles." for day in range(30)),
]


@pytest.fixture(scope="module")
def logprob_errors(paceline, smollm_135m):
    """Generates greedily, and gives each token's distance from transformers' logprob for it."""
    oracle = AutoModelForCausalLM.from_pretrained(smollm_135m, torch_dtype=torch.float32)
    fields = {"temperature": 0, "max_tokens": 40, "logprobs": True, "return_token_ids": True}
    requests = [{"messages": [{"role": "user", "content": q}], **fields} for q in QUESTIONS]

    def errors(*flags):
        found = []
        for line in run_batch(paceline, smollm_135m, requests, *flags).lines:
            prompt, choice = line["prompt_token_ids"], line["choices"][0]
            tokens = choice["token_ids"]
            with torch.no_grad():
                logits = oracle(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :]
            expected = logits.log_softmax(-1)[range(len(tokens)), tokens]
            ours = torch.tensor([entry["logprob"] for entry in choice["logprobs"]["content"]])
            found.append((ours - expected).abs())
        every = torch.cat(found)
        print(f"{flags}: {len(every)} tokens, mean {every.mean():.5f}, worst {every.max():.5f}")
        assert len(every) > 200
        return every

    return errors


def test_f32_agrees_on_every_token(logprob_errors):
    assert logprob_errors("--weights", "f32", "--kv-type", "f32").max() < 2e-3


@pytest.mark.parametrize(
    ("flags", "bound"),
    [
        ([], 0.05),
        (["--kv-type", "f16"], 0.05),
        (["--weights", "f32", "--kv-type", "q8"], 0.015),
        (["--weights", "bf16"], 0.015),
        (["--weights", "q4"], 0.35),
    ],
    ids=str,
)
def test_lower_precisions_stay_close_on_average(logprob_errors, flags, bound):
    assert logprob_errors(*flags).mean() <= bound
