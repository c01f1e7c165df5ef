"""Runs OpenVINO GenAI for compare.py, in the peers' own Python environment.

    openvino_worker.py MODEL_FOLDER THREADS

Reads a JSON line of prompts, and answers with a JSON line of how many tokens each of them got.
"""

import json
import sys

import numpy
import openvino
import openvino_genai


def main() -> None:
    folder, threads = sys.argv[1:]
    # The scheduler's defaults have no prefix cache, and the CPU's include an 8-bit KV cache.
    pipeline = openvino_genai.ContinuousBatchingPipeline(
        folder, openvino_genai.SchedulerConfig(), "CPU", {"INFERENCE_NUM_THREADS": int(threads)}
    )
    for line in sys.stdin:
        work = json.loads(line)
        prompts = [openvino.Tensor(numpy.array([p], dtype=numpy.int64)) for p in work["prompts"]]
        greedy = openvino_genai.GenerationConfig(max_new_tokens=work["new_tokens"], ignore_eos=True)
        results = pipeline.generate(prompts, [greedy] * len(prompts))
        print(json.dumps([len(result.m_generation_ids[0]) for result in results]), flush=True)


if __name__ == "__main__":
    main()
