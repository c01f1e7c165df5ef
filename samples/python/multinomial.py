"""Samples a continuation, and prints it as it comes. Without the seed each run differs."""

import sys

from paceline import LLM, SamplingParams

if len(sys.argv) != 3:
    sys.exit("usage: multinomial.py MODEL PROMPT")

llm = LLM(sys.argv[1])
params = SamplingParams(max_tokens=100, seed=42, temperature=0.8, top_p=0.95)
for piece in llm.stream(sys.argv[2], params):
    print(piece.text, end="", flush=True)
print()
