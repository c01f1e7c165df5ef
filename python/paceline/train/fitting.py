"""The training loop. Its schedule follows the clock, so it ends on time on any machine."""

import random
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from threading import Event

from .acceptance import NODES, measure
from .batch import batches
from .corpus import Corpus, Text
from .loss import add_gradients
from .optimiser import Optimiser
from .progress import Progress
from .student import Student

BATCH_SLOTS = {"cpu": 896, "cuda": 4096}
PEAK_RATE = 0.025
MOST_CURVE_POINTS = 10
MEASURING_SHARE = 0.04
SECONDS_A_SAVE = 60


def schedule(done: float) -> tuple[float, int]:
    """The rate and the draft's steps. Deeper steps cost as much as the first, and earn less."""
    return PEAK_RATE * min(1, (1 - done) / 0.8), 1 + (done > 0.3) + (done > 0.7)


def fit(student: Student, corpus: Corpus, progress: Progress, save: Callable[[], None]) -> None:
    record, device = progress.record, student.target.device
    origin = progress.spent() - record.training_seconds
    optimiser = Optimiser(student.head, student.dtype)
    if not record.curve:
        _add_point(student, corpus, progress)
        save()
    saved = progress.spent()
    with _finishing_on_interrupt() as interrupted:
        for batch in batches(
            _epochs(corpus.training, record.steps), BATCH_SLOTS[device.type], device
        ):
            last = record.curve[-1]
            # The last measurement must fit in the time too.
            left = progress.left() - last["measuring_seconds"]
            if left <= 0 or interrupted.is_set():
                break
            span = record.training_seconds + left
            rate, steps = schedule(record.training_seconds / span)
            add_gradients(student, batch, steps)
            optimiser.step(rate)
            record.steps += 1
            record.tokens_seen += len(batch.tokens)
            record.training_seconds = progress.spent() - origin
            gap = max(span / MOST_CURVE_POINTS, last["measuring_seconds"] / MEASURING_SHARE)
            if record.training_seconds - last["training_seconds"] > gap and left > gap / 2:
                _add_point(student, corpus, progress)
            if progress.spent() - saved > SECONDS_A_SAVE:
                save()
                saved = progress.spent()
                progress.say(f"step {record.steps}: saved")
        if record.curve[-1]["steps"] != record.steps and not interrupted.is_set():
            _add_point(student, corpus, progress)
        save()
    if interrupted.is_set():
        raise KeyboardInterrupt


def _epochs(texts: Sequence[Text], seed: int) -> Iterator[Text]:
    order = random.Random(seed)
    while True:
        yield from order.sample(texts, len(texts))


def _add_point(student: Student, corpus: Corpus, progress: Progress) -> None:
    record, began = progress.record, progress.spent()
    result = measure(student, corpus.held_out)
    point = {
        "seconds": began,
        "training_seconds": record.training_seconds,
        "measuring_seconds": progress.spent() - began,
        "steps": record.steps,
        "corpus_tokens": corpus.tokens(),
        "epochs": record.tokens_seen / corpus.tokens(),
        **asdict(result),
    }
    record.curve.append({name: round(value, 3) for name, value in point.items()})
    progress.say(
        f"step {record.steps}, epoch {point['epochs']:.1f}: {result.tokens_a_step:.2f} tokens a "
        f"step with {NODES} nodes on held-out text, first guess right {result.first_guess:.0%}"
    )


@contextmanager
def _finishing_on_interrupt() -> Iterator[Event]:
    """Turns Ctrl-C into an event, so that the weights are never saved halfway through a step."""
    interrupted = Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda *_: interrupted.set()) for number in numbers]
    try:
        yield interrupted
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
