"""Searches with four beams, and prints the best three with their scores."""

import sys

from paceline import LLM, SamplingParams

if len(sys.argv) != 3:
    sys.exit("usage: beam_search.py MODEL PROMPT")

llm = LLM(sys.argv[1])
params = SamplingParams(n=3, max_tokens=100, num_beams=4)
(answer,) = llm.generate(sys.argv[2], params, use_tqdm=False)
for beam in answer.outputs:
    print(f"{beam.score:.3f}: {beam.text}")
