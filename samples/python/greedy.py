"""Continues a text, always with the likeliest token."""

import sys

from paceline import LLM, SamplingParams

if len(sys.argv) != 3:
    sys.exit("usage: greedy.py MODEL PROMPT")

llm = LLM(sys.argv[1])
(answer,) = llm.generate(sys.argv[2], SamplingParams(max_tokens=100, temperature=0), use_tqdm=False)
print(answer.outputs[0].text)
