"""Gives greedy's text from fewer passes. Guesses come from the text so far, or a draft model."""

import sys

from paceline import LLM, SamplingParams

if len(sys.argv) not in (3, 4):
    sys.exit("usage: speculative.py MODEL PROMPT [DRAFT_MODEL]")

llm = LLM(sys.argv[1], draft=sys.argv[3:] or "lookup")
(answer,) = llm.generate(sys.argv[2], SamplingParams(max_tokens=100, temperature=0), use_tqdm=False)
print(answer.outputs[0].text)
kept, lost = answer.metrics.accepted_draft_tokens, answer.metrics.rejected_draft_tokens
print(f"guesses: {kept} kept, {lost} thrown away", file=sys.stderr)
