"""Records what a release offers and writes, for test_release.py. Run it on the release itself:

    PACELINE_BUILD_DIR=OLD/build PYTHONPATH=OLD/python:bench python tests/python/record_release.py

OLD is a checkout of the release after `make test`. What is recorded is never changed afterwards.
"""

import json
import os
import re
import tempfile
from pathlib import Path

import torch

from commands import run
from paceline.train import start, writing
from paceline.train.main import main as train
from release_files import (
    HEADS,
    JOBS,
    RELEASE,
    describe,
    first_guesses,
    make_target,
    write_described,
)
from release_surface import (
    COMMANDS,
    flags_in_help,
    python_names,
    result_fields,
)

BUILD = Path(os.environ["PACELINE_BUILD_DIR"]).resolve()
PACELINE = BUILD / "paceline"


def write_lines(path, entries):
    """Leaves out an entry that a longer one implies, as `a.b: string` does `a` and `a.b`."""
    implied = {entry[: end.start()] for entry in entries for end in re.finditer(r"[.:[(]", entry)}
    implied |= {entry.replace("=)", ")") for entry in entries if entry.endswith("=)")}
    path.write_text("".join(f"{entry}\n" for entry in sorted(entries - implied)))


def write_json(path, value):
    """A line for each member, so that the file is short and a change shows."""
    members = (f" {json.dumps(key)}: {json.dumps(item)}" for key, item in value.items())
    path.write_text("{\n" + ",\n".join(members) + "\n}\n")


def record_heads(target, scratch):
    # Small, and with fewer tokens to guess than the vocabulary has, as for a real model.
    start.DRAFT_VOCABULARY, writing.LONGEST_ANSWER = 100, 12
    prompts = scratch / "prompts.txt"
    prompts.write_text("The fox\nThe dog\n")
    for name, flags in HEADS.items():
        call = [target, *flags, "-o", scratch / name, "--minutes", 0.01, "--prompts", prompts]
        assert train(list(map(str, call))) == 0
        for later_texts in sorted((scratch / name).glob("data/texts-*"))[1:]:
            later_texts.unlink()
        files = describe(scratch / name)
        if speculators := files["config.json"].get("speculators_config"):
            speculators["verifier"]["name_or_path"] = "target"
        head = write_described(files, scratch / "described" / name)
        guesses = [list(node.items()) for node in first_guesses(BUILD, target, head)]
        write_json(RELEASE / f"{name}.json", files | {"guesses": guesses})


def record_results(target):
    for name, (source, flags) in JOBS.items():
        files = ["-i", RELEASE / source, "-o", RELEASE / name]
        done = run(PACELINE, "batch", target.name, *files, *flags, cwd=target.parent)
        assert done.returncode == 1, "each input has a bad record"


if __name__ == "__main__":
    torch.set_num_threads(1)
    write_json(RELEASE / "flags.json", {name: flags_in_help(PACELINE, name) for name in COMMANDS})
    write_lines(RELEASE / "python_names.txt", python_names())
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        write_lines(RELEASE / "result_fields.txt", result_fields(PACELINE, scratch / "m"))
        target = make_target(scratch / "target")
        record_heads(target, scratch)
        record_results(target)
