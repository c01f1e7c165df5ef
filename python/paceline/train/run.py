"""One call of the trainer: write text, start or reload the head, and train it."""

import fcntl
import hashlib
import os
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from .corpus import Corpus
from .eagle3 import Eagle3
from .errors import TrainingError
from .fitting import fit
from .progress import Progress
from .prompt_file import Prompt
from .prompts import Prompts
from .start import choose_draft_ids, sample
from .start_eagle3 import blank_eagle3, start_eagle3
from .start_redrafter import blank_redrafter, start_redrafter
from .student import Student
from .target import Target, best_device
from .writing import write_texts

WRITING_SHARE = 0.6


def run(options: Namespace, given: Mapping[int, Prompt] | None, began: float) -> None:
    if options.threads:
        torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    with _locked(options.output):
        progress = Progress(options.output, options.kind, options.minutes, began)
        target = Target(options.model, best_device())
        progress.claim(target.fingerprint())
        corpus = _fill_corpus(options, target, Prompts(target, given), progress)
        if progress.record.curve:
            student = load_student(options.output, options.kind, target)
            progress.say(f"resuming from step {progress.record.steps}")
        else:
            student = _start_student(options.kind, target, corpus)

        def save() -> None:
            if isinstance(student.head, Eagle3):
                student.head.save(options.output, options.layout, target.embedding)
            else:
                student.head.save(options.output)
            progress.save()

        fit(student, corpus, progress, save)
        progress.say(f"done: run it with `--draft {options.output}`")


def load_student(folder: Path, kind: str, target: Target) -> Student:
    try:
        tensors = load_file(folder / "model.safetensors")
        tensors.pop("embed_tokens.weight", None)
        if kind == "eagle3":
            offsets = tensors.get("d2t", 0)
            draft_ids = torch.arange(len(tensors["lm_head.weight"])) + offsets
        else:
            draft_ids = load_file(folder / "draft_vocabulary.safetensors")["ids"]
        head = (blank_eagle3 if kind == "eagle3" else blank_redrafter)(target, draft_ids)
        head.load_state_dict({n.replace("midlayer.", "layers.0."): t for n, t in tensors.items()})
    except (SafetensorError, KeyError, RuntimeError) as error:
        reason = " ".join(str(error).split())
        raise TrainingError(f"cannot resume from the head in {folder}: {reason}") from error
    return Student(head, target, draft_ids)


def _start_student(kind: str, target: Target, corpus: Corpus) -> Student:
    draft_ids = choose_draft_ids(target, corpus.training)
    start = start_eagle3 if kind == "eagle3" else start_redrafter
    return Student(start(target, draft_ids, sample(target, corpus.training)), target, draft_ids)


def _fill_corpus(
    options: Namespace, target: Target, prompts: Prompts, progress: Progress
) -> Corpus:
    folder = options.data or options.output / "data"
    source = hashlib.sha256(str(prompts.given).encode()).hexdigest()[:16] if prompts.given else ""
    with _locked(folder):
        corpus = Corpus(folder, progress.record.model, source)
        progress.say(f"training on {target.device}; {corpus.tokens():,} tokens of text in {folder}")
        # Text that another run wrote costs this one nothing, and leaves it more time to train.
        writing = WRITING_SHARE * progress.allowed
        training_left = max(0, progress.allowed - writing - progress.record.training_seconds)
        seconds = min(writing - corpus.seconds, progress.left() - training_left)
        for _ in write_texts(corpus, target, prompts, seconds, options.threads):
            progress.save()
            progress.say(f"written {corpus.tokens():,} tokens in {len(corpus.training):,} texts")
    return corpus


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise TrainingError(f"another run is writing to {folder}") from error
        yield
    finally:
        os.close(handle)
