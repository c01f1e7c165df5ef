"""One long-lived `paceline batch`, which writes text and records the model's states for it."""

import json
import subprocess
import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from safetensors import safe_open
from torch import Tensor

from .._command import command_path
from .errors import TrainingError


class RefusalError(TrainingError):
    """The engine would not take one request, and goes on."""


@dataclass(frozen=True)
class Recording:
    answer: str
    # The last one or two tokens of the answer have no states, and are left out.
    tokens: Tensor
    # [tokens, 4 x width]: three layers' inputs, then the final normed state.
    states: Tensor
    prompt_length: int


class Engine:
    def __init__(self, model: str, options: Sequence[str]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="paceline-train-")
        self.folder = Path(self._scratch.name)
        self._log = (self.folder / "log").open("w+", errors="replace")
        drafters = f"lookup,record:{self.folder}"
        self._process = subprocess.Popen(
            [command_path(), "batch", model, "-i", "-", "-o", "-", "--draft", drafters, *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            encoding="utf-8",
        )
        # Writing from the thread that reads would block once both pipes are full.
        self._writer = ThreadPoolExecutor(1)
        self._seeds: deque[int] = deque()
        self._spare_seeds = count(1 << 40)

    def submit(self, request: Mapping[str, object], seed: int) -> None:
        """The seed names the recording, so no two requests under way may share one."""
        self._seeds.append(seed)
        self._writer.submit(self._write, json.dumps({**request, "seed": seed}) + "\n")

    def take(self) -> Recording:
        """Waits for the oldest request."""
        path = self.folder / f"{self._seeds.popleft()}-0.safetensors"
        answer = self._read_answer()
        if not path.exists():
            raise TrainingError(f"`paceline batch` recorded nothing: {self._last_words()}")
        with safe_open(path, "pt") as file:
            tokens, states = file.get_tensor("tokens").long(), file.get_tensor("states").clone()
            prompt_length = int(file.metadata()["prompt_length"])
        path.unlink()
        return Recording(answer, tokens, states, prompt_length)

    def read(self, prompt: Mapping[str, object]) -> Recording:
        """The states of a prompt. No other request may be under way."""
        settings = {"max_tokens": 2, "temperature": 0, "ignore_eos": True}
        self.submit({**prompt, **settings}, next(self._spare_seeds))
        return self.take()

    def close(self) -> None:
        self._process.kill()
        self._writer.shutdown()
        with suppress(BrokenPipeError), self._scratch, self._process, self._log:
            pass

    def _write(self, text: str) -> None:
        assert self._process.stdin is not None
        self._process.stdin.write(text)
        self._process.stdin.flush()

    def _read_answer(self) -> str:
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        if not line.endswith("\n"):
            status = self._process.wait()
            raise TrainingError(
                f"`paceline batch` ended with status {status}: {self._last_words()}"
            )
        result = json.loads(line)
        if "error" in result:
            raise RefusalError(result["error"]["message"])
        choice = result["choices"][0]
        return str(choice.get("text") or choice.get("message", {}).get("content") or "")

    def _last_words(self) -> str:
        return (self.folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
