"""Each engine as a process that has loaded a model, and waits for work."""

import argparse
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from work import Work

BENCH = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PEERS = Path(os.environ.get("PACELINE_PEERS") or CACHE / "paceline" / "peers")

QUANTS = ["Q8_0", "Q4_0", "Q4_K_M"]  # Those that setup_peers.sh makes.


class EngineError(Exception):
    """An engine did not do the work that it was given."""


@dataclass(frozen=True)
class Settings:
    model: str
    threads: int
    paceline: Path
    paceline_flags: Sequence[str]
    quant: str | None = None  # The GGUF file for llama.cpp, and for Paceline without `weights`.
    weights: str | None = None  # What Paceline converts the safetensors to.
    isa: str | None = None
    drafter: str = "none"  # Or "lookup", or a model, which Paceline runs beside its lookup.

    @property
    def peer_quant(self) -> str:
        return self.quant or ("Q4_0" if self.weights == "q4" else "Q8_0")

    @property
    def precision(self) -> str:
        if self.weights:
            return f"{self.weights} beside {self.peer_quant}"
        return self.quant or "8 bits"

    @property
    def draft_model(self) -> "Settings | None":
        return None if self.drafter in ("none", "lookup") else replace(self, model=self.drafter)

    def gguf_file(self) -> Path:
        return self.converted_model(f"{self.peer_quant}.gguf")

    def converted_model(self, suffix: str) -> Path:
        path = PEERS / "models" / f"{Path(self.model).name}-{suffix}"
        if not path.exists():
            raise EngineError(f"{path} is missing: run bench/setup_peers.sh {self.model}")
        return path


class Engine(ABC):
    name: str

    def __init__(self, settings: Settings, work: Work) -> None:
        command = [str(word) for word in self.command(settings, work)]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log
        )

    @abstractmethod
    def command(self, settings: Settings, work: Work) -> list[object]:
        """Starts the engine with no prefix cache, to run `work.requests` at once."""

    @abstractmethod
    def generate(self, prompts: list[list[int]], new_tokens: list[int]) -> list[int]:
        """Returns how many tokens each of them got."""

    def speed(self, work: Work, seed: int) -> float:
        """Tokens a second, from sending the requests until the last answer is back."""
        prompts = work.prompts(seed)
        start = time.perf_counter()
        counts = self.generate(prompts, [work.new_tokens] * work.requests)
        seconds = time.perf_counter() - start
        if counts != [work.new_tokens] * work.requests:
            raise self.failure(f"made {counts} tokens, not {work.new_tokens} for each request")
        return work.counted_tokens / seconds

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._log.close()

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def failure(self, what: str) -> EngineError:
        return EngineError(f"{self.name} {what}\n{self.log()[-2000:]}")

    def exchange(self, requests: list[dict[str, Any]]) -> list[Any]:
        """Writes a JSON line for each request, then reads as many."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        try:
            self._process.stdin.write("".join(json.dumps(r) + "\n" for r in requests).encode())
            self._process.stdin.flush()
            return [json.loads(self._process.stdout.readline()) for _ in requests]
        except (BrokenPipeError, json.JSONDecodeError):
            raise self.failure("stopped answering") from None


def add_paceline_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="default: %(default)s")
    add("--paceline", type=Path, default=BENCH.parent / "build" / "paceline", metavar="FILE")
    add("--paceline-flags", default="", metavar="TEXT", help="as in --paceline-flags='--isa avx2'")


def paceline_requests(prompts: list[list[int]], new_tokens: int) -> list[dict[str, Any]]:
    greedy = {"max_tokens": new_tokens, "temperature": 0, "ignore_eos": True}
    return [{"prompt": prompt, **greedy} for prompt in prompts]


class Paceline(Engine):
    name = "Paceline"

    def command(self, settings: Settings, work: Work) -> list[object]:
        model = settings.gguf_file() if settings.quant and not settings.weights else settings.model
        return [
            *(settings.paceline, "batch", model, "-i", "-", "-o", "-"),
            *(("--weights", settings.weights) if settings.weights else ()),
            *(("--isa", settings.isa) if settings.isa else ()),
            *(
                "--draft",
                f"lookup,{settings.drafter}" if settings.draft_model else settings.drafter,
            ),
            *("--max-seqs", work.requests, "--no-prefix-cache", "--threads", settings.threads),
            *settings.paceline_flags,
        ]

    def generate(self, prompts: list[list[int]], new_tokens: list[int]) -> list[int]:
        pairs = zip(prompts, new_tokens, strict=True)
        answers = self.exchange([paceline_requests([prompt], count)[0] for prompt, count in pairs])
        for answer in answers:
            if "error" in answer:
                raise self.failure(f"refused a request: {answer['error']}")
        return [answer["usage"]["completion_tokens"] for answer in answers]


class LlamaCpp(Engine):
    name = "llama.cpp"

    def __init__(self, settings: Settings, work: Work) -> None:
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self._port = unused.getsockname()[1]
        self._loaded = False
        self._slots = work.requests
        super().__init__(settings, work)

    def command(self, settings: Settings, work: Work) -> list[object]:
        # A slot for each request, no larger than it needs to be.
        slot = (work.prompt_tokens + work.new_tokens) // 256 * 256 + 256
        kernels = (
            PEERS / "llama.cpp" / (f"build-{settings.isa}" if settings.isa else "build") / "bin"
        )
        if not (kernels / "libggml-cpu.so").exists():
            raise EngineError(f"{kernels} is not built: run bench/setup_peers.sh")
        drafting: list[object] = []
        if settings.draft_model:
            drafting = ["--spec-type", "draft-simple", "--spec-draft-n-max", 3]
            drafting += ["--model-draft", settings.draft_model.gguf_file()]
        elif settings.drafter == "lookup":
            drafting = ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 3]
            drafting += ["--spec-ngram-simple-size-m", 5]
        return [
            *("env", f"LD_LIBRARY_PATH={kernels}"),
            PEERS / "llama.cpp" / "build" / "bin" / "llama-server",
            *("--model", settings.gguf_file(), "--threads", settings.threads),
            *("--parallel", work.requests, "--ctx-size", work.requests * slot, "--cache-ram", 0),
            *("--host", "127.0.0.1", "--port", self._port),
            *drafting,
        ]

    def generate(self, prompts: list[list[int]], new_tokens: list[int]) -> list[int]:
        def tokens_made(prompt: list[int], count: int) -> int:
            greedy = {"n_predict": count, "temperature": 0, "ignore_eos": True}
            answer = self.complete({"prompt": prompt, "cache_prompt": False, **greedy})
            return int(answer["tokens_predicted"])

        with ThreadPoolExecutor(self._slots) as clients:
            return list(clients.map(tokens_made, prompts, new_tokens))

    def complete(self, request: dict[str, Any]) -> Any:
        self._wait_until_loaded()
        status, answer = self._request("POST", "/completion", json.dumps(request))
        if status != 200:
            raise self.failure(f"refused a request: {answer}")
        return answer

    def _wait_until_loaded(self) -> None:
        while not self._loaded:
            if self._process.poll() is not None:
                raise self.failure("did not start")
            with suppress(ConnectionError):
                self._loaded = self._request("GET", "/health")[0] == 200
            time.sleep(0.1)

    def _request(self, method: str, path: str, body: str | None = None) -> tuple[int, Any]:
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        try:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()


class OpenVino(Engine):
    name = "OpenVINO GenAI"

    def command(self, settings: Settings, work: Work) -> list[object]:
        suffix = f"openvino-int{8 if settings.peer_quant == 'Q8_0' else 4}"
        draft = settings.draft_model
        python = PEERS / "venv" / "bin" / "python"
        return [
            python,
            BENCH / "openvino_worker.py",
            settings.converted_model(suffix),
            settings.threads,
            work.requests,
            draft.converted_model(suffix) if draft else settings.drafter,
        ]

    def generate(self, prompts: list[list[int]], new_tokens: list[int]) -> list[int]:
        (counts,) = self.exchange([{"prompts": prompts, "new_tokens": new_tokens}])
        return list(counts)


ENGINES: dict[str, type[Engine]] = {
    "paceline": Paceline,
    "llama.cpp": LlamaCpp,
    "openvino": OpenVino,
}
