"""Runs OpenVINO GenAI for the comparisons, in the peers' own Python environment.

    openvino_worker.py MODEL_FOLDER THREADS AT_ONCE none|lookup|DRAFT_MODEL_FOLDER

Reads a JSON line of prompts, and answers with a JSON line of how many tokens each of them got.
"""

import json
import sys

import numpy
import openvino
import openvino_genai


def main() -> None:
    folder, threads, at_once, drafter = sys.argv[1:]
    # The scheduler's defaults have no prefix cache, and the CPU's include an 8-bit KV cache.
    scheduler = openvino_genai.SchedulerConfig()
    scheduler.max_num_seqs = int(at_once)
    properties: dict[str, object] = {"INFERENCE_NUM_THREADS": int(threads)}
    drafting = {}
    if drafter == "lookup":
        properties["prompt_lookup"] = True
        drafting = {"num_assistant_tokens": 5, "max_ngram_size": 3}
    elif drafter != "none":
        properties["draft_model"] = openvino_genai.draft_model(drafter, "CPU")
        drafting = {"num_assistant_tokens": 3}
    pipeline = openvino_genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", properties)

    for line in sys.stdin:
        work = json.loads(line)
        prompts = [openvino.Tensor(numpy.array([p], dtype=numpy.int64)) for p in work["prompts"]]
        greedy = [
            openvino_genai.GenerationConfig(max_new_tokens=count, ignore_eos=True, **drafting)
            for count in work["new_tokens"]
        ]
        results = pipeline.generate(prompts, greedy)
        print(json.dumps([len(result.m_generation_ids[0]) for result in results]), flush=True)


if __name__ == "__main__":
    main()
