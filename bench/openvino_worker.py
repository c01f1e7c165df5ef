"""Runs OpenVINO GenAI for the comparisons, in the peers' own Python environment.

    openvino_worker.py MODEL_FOLDER THREADS AT_ONCE none|lookup|DRAFT_MODEL_FOLDER

Reads a JSON line of prompts, and answers with a JSON line of how many tokens each of them got.
"""

import itertools
import json
import sys
from typing import Any

import numpy
import openvino
import openvino_genai


def main() -> None:
    folder, threads, at_once, drafter = sys.argv[1:]
    # The scheduler's defaults have no prefix cache, and the CPU's include an 8-bit KV cache.
    scheduler = openvino_genai.SchedulerConfig()
    properties: dict[str, object] = {"INFERENCE_NUM_THREADS": int(threads)}
    drafting = {}
    if drafter == "lookup":
        properties["prompt_lookup"] = True
        drafting = {"num_assistant_tokens": 5, "max_ngram_size": 3}
    elif drafter != "none":
        properties["draft_model"] = openvino_genai.draft_model(drafter, "CPU")
        drafting = {"num_assistant_tokens": 3}
    pipeline = openvino_genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", properties)

    request_ids = itertools.count()

    def start(prompt: list[int], new_tokens: int) -> Any:
        greedy = openvino_genai.GenerationConfig(
            max_new_tokens=new_tokens, ignore_eos=True, **drafting
        )
        tokens = openvino.Tensor(numpy.array([prompt], dtype=numpy.int64))
        return pipeline.add_request(next(request_ids), tokens, greedy)

    def running(handles: list[Any]) -> int:
        return sum(h.get_status() == openvino_genai.GenerationStatus.RUNNING for h in handles)

    for line in sys.stdin:
        work = json.loads(line)
        handles: list[Any] = []
        for prompt, new_tokens in zip(work["prompts"], work["new_tokens"], strict=True):
            # The default scheduler ignores its max_num_seqs, and runs all that it has been given.
            while running(handles) >= int(at_once):
                pipeline.step()
            handles.append(start(prompt, new_tokens))
        while pipeline.has_non_finished_requests():
            pipeline.step()
        print(json.dumps([len(h.read_all()[0].generated_ids) for h in handles]), flush=True)


if __name__ == "__main__":
    main()
