"""Generates text with one long-lived `paceline batch`."""

import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from .._command import command_path
from .errors import TrainingError


class Engine:
    def __init__(self, model: str, options: Sequence[str]) -> None:
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [command_path(), "batch", model, "-i", "-", "-o", "-", *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            encoding="utf-8",
        )
        # Writing from the thread that reads would block once both pipes are full.
        self._writer = ThreadPoolExecutor(1)

    def complete(self, requests: Sequence[Mapping[str, object]]) -> list[dict[str, Any]]:
        """Each request's one choice, with its `text` and `token_ids`."""
        lines = [json.dumps({**request, "return_token_ids": True}) + "\n" for request in requests]
        self._writer.submit(self._write, "".join(lines))
        return [self._read() for _ in requests]

    def close(self) -> None:
        self._process.kill()
        self._writer.shutdown()
        with suppress(BrokenPipeError), self._process, self._log:
            pass

    def _write(self, text: str) -> None:
        assert self._process.stdin is not None
        self._process.stdin.write(text)
        self._process.stdin.flush()

    def _read(self) -> dict[str, Any]:
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        if not line.endswith("\n"):
            status = self._process.wait()
            self._log.seek(0)
            last_words = self._log.read().strip().rpartition("\n")[2]
            raise TrainingError(f"`paceline batch` ended with status {status}: {last_words}")
        result = json.loads(line)
        if "error" in result:
            raise TrainingError(f"`paceline batch` refused a request: {result['error']['message']}")
        return dict(result["choices"][0])
