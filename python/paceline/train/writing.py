"""Fills the corpus. The engine's batch is kept full, and its results are stored in shards."""

import shutil
import time
from collections import deque
from collections.abc import Iterator

from .corpus import Corpus, Text
from .engine import Engine, Recording, RefusalError
from .errors import TrainingError
from .prompts import Prompts, Question
from .target import Target, shared_length

# Many short answers teach more than a few long ones.
LONGEST_ANSWER = 128
LONGEST_PASSAGE = 192
ANSWER_TEMPERATURE = 0.7
FIRST_TEXTS = 8
TEXTS_A_SHARD = 32
AT_ONCE = {"cpu": 96, "cuda": 512}
LARGEST_CORPUS = 32 << 30
SPARE_DISK = 4 << 30


def write_texts(
    corpus: Corpus, target: Target, engine: Engine, prompts: Prompts, seconds: float
) -> Iterator[None]:
    """Adds texts for about this long, and yields after each shard."""
    began = time.monotonic()
    deadline = began + seconds
    waiting: deque[Question] = deque()
    while True:
        for _ in range(_worth_starting(corpus, target, deadline - began) - len(waiting)):
            number = corpus.prompts_used + len(waiting)
            waiting.append(prompts.question(number))
            engine.submit(_request(waiting[-1]), seed=number)
        if not waiting:
            break
        count = min(len(waiting), TEXTS_A_SHARD)
        texts = [_take(target, engine, prompts, waiting.popleft()) for _ in range(count)]
        now = time.monotonic()
        corpus.add([text for text in texts if text], now - began, corpus.prompts_used + count)
        began = now
        if not corpus.training or not corpus.held_out:
            raise TrainingError("the model's context is too short for the prompts")
        yield


def _worth_starting(corpus: Corpus, target: Target, seconds: float) -> int:
    """How many texts should be under way, with this much time left."""
    if not corpus.training:
        return FIRST_TEXTS
    if corpus.size > LARGEST_CORPUS or shutil.disk_usage(corpus.folder).free < SPARE_DISK:
        return 0
    affordable = int(seconds * corpus.prompts_used / corpus.seconds)
    # The rate is known only roughly at first.
    count = min(affordable, 6 * corpus.prompts_used, AT_ONCE[target.device.type] + TEXTS_A_SHARD)
    return count if count >= FIRST_TEXTS else 0


def _request(question: Question) -> dict[str, object]:
    is_passage = question.task is not None and question.task.gives_passage
    return {
        **question.fields,
        "min_tokens": 4,
        "max_tokens": LONGEST_PASSAGE if is_passage else LONGEST_ANSWER,
        # Acceptance is measured on greedy text; sampled text is more varied to learn from.
        "temperature": 0 if question.held_out else ANSWER_TEMPERATURE,
        "repetition_penalty": 1,
    }


def _take(target: Target, engine: Engine, prompts: Prompts, question: Question) -> Text | None:
    try:
        recording = engine.take()
    except RefusalError as error:
        prompts.hear_refusal(question, error)
        return None
    prompts.hear(question, recording)
    if len(recording.tokens) < recording.prompt_length + 2:
        return None
    own_start = _own_start(target, question, recording)
    return Text(
        recording.tokens, recording.states, own_start, recording.prompt_length, question.held_out
    )


def _own_start(target: Target, question: Question, recording: Recording) -> int:
    """Our own prompts are made of a few phrases and of earlier answers, so they teach nothing."""
    if question.task:
        return recording.prompt_length
    return shared_length(recording.tokens[: recording.prompt_length].tolist(), target.opening or [])
