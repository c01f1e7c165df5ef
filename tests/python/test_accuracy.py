"""A published model's logprobs, against transformers in f32."""

from dataclasses import dataclass

import pytest
import torch

from commands import run_batch
from oracle import load_oracle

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


@dataclass
class Answer:
    prompt: list[int]
    tokens: list[int]
    at_f32: torch.Tensor
    expected: torch.Tensor


@pytest.fixture(scope="module")
def answers(paceline, smollm_135m):
    """Generated greedily in f32. Every precision scores these, so transformers runs only once."""
    oracle = load_oracle(smollm_135m)
    fields = {"temperature": 0, "max_tokens": 40, "logprobs": True, "return_token_ids": True}
    requests = [{"messages": [{"role": "user", "content": q}], **fields} for q in QUESTIONS]
    lines, _ = run_batch(paceline, smollm_135m, requests, "--weights", "f32", "--kv-type", "f32")
    found = []
    for line in lines:
        prompt, choice = line["prompt_token_ids"], line["choices"][0]
        tokens = choice["token_ids"]
        logits = oracle(torch.tensor([prompt + tokens[:-1]]), logits_to_keep=len(tokens)).logits[0]
        at_f32 = torch.tensor([entry["logprob"] for entry in choice["logprobs"]["content"]])
        expected = logits.log_softmax(-1)[range(len(tokens)), tokens]
        found.append(Answer(prompt, tokens, at_f32, expected))
    assert sum(len(answer.tokens) for answer in found) > 200
    return found


def test_f32_agrees_on_every_token(answers):
    assert torch.cat([answer.at_f32 - answer.expected for answer in answers]).abs().max() < 2e-3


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
def test_lower_precisions_stay_close_on_average(paceline, smollm_135m, answers, flags, bound):
    scoring = {"echo": True, "logprobs": 0, "max_tokens": 0}
    requests = [{"prompt": answer.prompt + answer.tokens, **scoring} for answer in answers]
    errors = []
    lines, _ = run_batch(paceline, smollm_135m, requests, *flags)
    for answer, line in zip(answers, lines, strict=True):
        found = line["choices"][0]["logprobs"]["token_logprobs"][len(answer.prompt) :]
        errors.append((torch.tensor(found) - answer.expected).abs())
    mean = torch.cat(errors).mean()
    print(f"{flags}: mean error {mean:.5f}")
    assert mean <= bound
