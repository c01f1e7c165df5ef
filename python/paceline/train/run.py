"""One call of the trainer: write text, start or reload the head, and train it."""

import fcntl
import os
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from .corpus import Corpus
from .eagle3 import Eagle3, Eagle3Config
from .engine import Engine
from .errors import TrainingError
from .fitting import fit
from .progress import Progress
from .prompt_file import Prompt
from .prompts import Prompts
from .redrafter import ReDrafter
from .start import sample
from .start_eagle3 import start_eagle3
from .start_redrafter import blank_redrafter, start_redrafter
from .student import Student
from .target import Target, best_device
from .writing import AT_ONCE, write_texts

WRITING_SHARE = 0.6


def run(options: Namespace, given: Mapping[int, Prompt] | None, began: float) -> None:
    if options.threads:
        torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    with _locked(options.output):
        progress = Progress(options.output, options.kind, options.minutes, began)
        target, engine = open_target(options.model, best_device(), options.threads)
        with closing(engine):
            progress.claim(target.fingerprint)
            corpus = _fill_corpus(options, target, engine, Prompts(target, given), progress)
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


def open_target(
    model: str, device: torch.device, threads: int | None = None
) -> tuple[Target, Engine]:
    """The caller closes the engine."""
    options = ["--max-seqs", str(AT_ONCE[device.type])]
    if threads:
        options += ["--threads", str(threads)]
    if device.type == "cuda":
        # Most builds have no CUDA back end. A small pool leaves PyTorch room on the card.
        with suppress(TrainingError):
            return _open(model, device, [*options, "--device", "cuda", "--kv-memory", "4GiB"])
    return _open(model, device, options)


def _open(model: str, device: torch.device, options: list[str]) -> tuple[Target, Engine]:
    engine = Engine(model, options)
    try:
        return Target(model, engine, device), engine
    except BaseException:
        engine.close()
        raise


def load_student(folder: Path, kind: str, target: Target) -> Student:
    try:
        tensors = load_file(folder / "model.safetensors")
        tensors.pop("embed_tokens.weight", None)
        draft_ids = torch.arange(len(target.lm_head))
        head: Eagle3 | ReDrafter
        if kind == "eagle3":
            draft_ids = torch.arange(len(tensors["lm_head.weight"])) + tensors.get("d2t", 0)
            config = replace(
                Eagle3Config.read(folder),
                target_name=target.name,
                target_architectures=target.architectures,
            )
            head = Eagle3(config, draft_ids)
        elif (folder / "draft_vocabulary.safetensors").exists():
            draft_ids = load_file(folder / "draft_vocabulary.safetensors")["ids"]
            head = blank_redrafter(target, draft_ids)
        else:
            head = blank_redrafter(target)
        head.load_state_dict({n.replace("midlayer.", "layers.0."): t for n, t in tensors.items()})
    except (SafetensorError, KeyError, RuntimeError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise TrainingError(f"cannot resume from the head in {folder}: {reason}") from error
    return Student(head, target, draft_ids)


def _start_student(kind: str, target: Target, corpus: Corpus) -> Student:
    start = start_eagle3 if kind == "eagle3" else start_redrafter
    head = start(target, sample(target, corpus.training))
    return Student(head, target, torch.arange(len(target.lm_head)))


def _fill_corpus(
    options: Namespace, target: Target, engine: Engine, prompts: Prompts, progress: Progress
) -> Corpus:
    folder = options.data or options.output / "data"
    with _locked(folder):
        corpus = Corpus(folder, target.fingerprint, prompts.fingerprint)
        if not corpus.training:
            prompts.check_longest(engine)
        elif corpus.training[0].states.shape[1] != 4 * target.embedding.shape[1]:
            raise TrainingError(f"{folder} holds text from another model: give another --data")
        progress.say(f"training on {target.device}; {corpus.tokens():,} tokens of text in {folder}")
        # Text that another run wrote costs this one nothing, and leaves it more time to train.
        writing = WRITING_SHARE * progress.allowed
        training_left = max(0, progress.allowed - writing - progress.record.training_seconds)
        seconds = min(writing - corpus.seconds, progress.left() - training_left)
        for _ in write_texts(corpus, target, engine, prompts, seconds):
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
