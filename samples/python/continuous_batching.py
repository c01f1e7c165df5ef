"""Drives the engine step by step. Four requests join the running batch, one at each step."""

import sys

from paceline import LLMEngine, SamplingParams

if len(sys.argv) != 3:
    sys.exit("usage: continuous_batching.py MODEL PROMPT")

engine = LLMEngine(sys.argv[1])
seeds = [0, 1, 2, 3]
texts = {}
while seeds or engine.has_unfinished_requests():
    if seeds:
        params = SamplingParams(max_tokens=100, seed=seeds.pop(0), temperature=0.8)
        engine.add_request(str(params.seed), sys.argv[2], params)
    for answer in engine.step():
        texts[answer.request_id] = answer.outputs[0].text
for seed, text in sorted(texts.items()):
    print(f"{seed}: {text}")
stats = engine.stats()
print(f"{stats.generated_tokens} tokens in {stats.steps} steps", file=sys.stderr)
