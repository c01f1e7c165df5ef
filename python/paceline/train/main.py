"""The `paceline-train` command."""

import argparse
import math
import os
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from .._command import command_path
from .errors import TrainingError
from .prompt_file import read_prompts


def main(arguments: Sequence[str] | None = None) -> int:
    began = time.monotonic()
    options = _parse(arguments)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _train(options, began)
    except (TrainingError, OSError, FloatingPointError) as error:
        print(f"paceline-train: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("paceline-train: stopped; repeat the command to go on", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0


def _train(options: argparse.Namespace, began: float) -> None:
    # What can be checked without PyTorch comes first, since importing it takes seconds.
    command_path()
    if options.model.startswith(("/", ".")) and not Path(options.model).exists():
        raise TrainingError(f"there is no folder or file {options.model}")
    given = read_prompts(options.prompts) if options.prompts else None
    # PyTorch keeps a bf16 kernel for each shape of batch, which here would fill gigabytes.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "16")
    # Threads that spin are several times slower than one, once another job shares their cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        from .run import run
    except ModuleNotFoundError as error:
        raise TrainingError(f"{error.name} is missing: run `pip install '.[train]'`") from error
    run(options, given, began)


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="paceline-train",
        description="Trains a drafter for a model, on text that the model writes. "
        "Repeat a command to resume it.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hugging Face name, a folder or a GGUF file")
    add("--kind", required=True, choices=("eagle3", "redrafter"))
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="the head's folder")
    add("--minutes", required=True, type=float, metavar="N", help="in all, over every resumed call")
    add("--prompts", type=Path, metavar="FILE", help="one a line, as text or JSONL requests")
    add(
        "--data", type=Path, metavar="DIR", help="where text is kept; default: `data` in the output"
    )
    add("--layout", choices=("speculators", "original"), help="for eagle3; default: speculators")
    add("--threads", type=int, metavar="N", help="default: every physical core")
    options = parser.parse_args(arguments)
    if not 0 < options.minutes < math.inf:
        parser.error(f"--minutes must be a number above 0, not {options.minutes:g}")
    if options.threads is not None and not 1 <= options.threads <= 1024:
        parser.error(f"--threads must be from 1 to 1024, not {options.threads}")
    if options.layout and options.kind != "eagle3":
        parser.error("--layout is only for --kind eagle3")
    if options.data and options.data.resolve() == options.output.resolve():
        parser.error("--data and --output must be different folders")
    options.layout = options.layout or "speculators"
    return options


if __name__ == "__main__":
    sys.exit(main())
