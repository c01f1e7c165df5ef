#!/usr/bin/env python3
"""Measures the time to a request's first token when small and heavy requests arrive mixed.

In each turn every server gets the same random arrivals: 36 short prompts, three of 400 tokens, one
of 2,000, and one call of 80 prompts. Then it gets a burst of requests at once, for its throughput.
The servers take their turns alternately, and none has a prefix cache or a drafter.

With --baseline, the exit status is 1 if the throughput is below 97% of that build's, as the median
over the turns.
"""

import argparse
import http.client
import json
import math
import random
import shlex
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from engines import EngineError, LlamaCpp, Settings, add_paceline_options
from server_process import ServerProcess
from work import Work

LEAST_SHARE = 0.97
SEATS = 64  # Paceline's default --max-seqs, which the call of 80 prompts fills.
SHORT = Work(1, 24, 8)
MIX = [*[SHORT] * 36, *[Work(1, 400, 16)] * 3, Work(1, 2000, 16), Work(80, 8, 8)]
BURST = [*[Work(1, 24, 32)] * 12, *[Work(1, 300, 16)] * 3, Work(16, 8, 16)]


class LlamaServer(LlamaCpp):
    """Any build of llama.cpp's server, with as many seats as Paceline and one pool for them all."""

    def __init__(self, settings: Settings, program: Path, gguf: Path) -> None:
        self._files = (program, "--model", gguf)
        super().__init__(settings, Work(SEATS, 0, 0))
        self.address = ("127.0.0.1", self._port)

    def command(self, settings: Settings, work: Work) -> list[object]:
        return [
            *self._files,
            *("--threads", settings.threads, "--parallel", work.requests, "--kv-unified"),
            *("--ctx-size", 8192, "--cache-ram", 0, "--no-cache-prompt"),
            *("--host", "127.0.0.1", "--port", self._port),
        ]


@dataclass
class Server:
    name: str
    address: tuple[str, int]
    waits: list[tuple[Work, float]] = field(default_factory=list)
    speeds: list[float] = field(default_factory=list)

    def call(self, work: Work, seed: int, due: float) -> float:
        """Sends the call when it is due, and returns the seconds from then to its first token."""
        prompts = work.prompts(seed)
        body = {
            "prompt": prompts if len(prompts) > 1 else prompts[0],
            "max_tokens": work.new_tokens,
            "temperature": 0,
            "ignore_eos": True,
            "stream": True,
            "return_token_ids": True,  # So that even a token without text gets a chunk.
        }
        time.sleep(max(due - time.perf_counter(), 0))
        with closing(http.client.HTTPConnection(*self.address, timeout=600)) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/v1/completions", json.dumps(body), headers)
            response = connection.getresponse()
            reply = b""
            while b"data: " not in reply and (line := response.readline()):
                reply += line
            wait = time.perf_counter() - due
            reply += response.read()
        if reply.count(b'"finish_reason":"length"') != work.requests:
            raise EngineError(f"{self.name} gave an unexpected reply: {reply[-500:]!r}")
        return wait

    def serve(self, calls: list[Work], seconds: float, seed: int) -> list[float]:
        """The calls arrive at random times, whether or not the server keeps up."""
        generator, start = random.Random(seed), time.perf_counter()
        times = [start + generator.uniform(0, seconds) for _ in calls]
        seeds = [generator.getrandbits(32) for _ in calls]
        with ThreadPoolExecutor(len(calls)) as clients:
            return list(clients.map(self.call, calls, seeds, times))

    def take_turn(self, seconds: float, seed: int) -> None:
        self.waits += zip(MIX, self.serve(MIX, seconds, seed), strict=True)
        start = time.perf_counter()
        self.serve(BURST, 0, seed + 1000)
        tokens = sum(work.requests * work.new_tokens for work in BURST)
        self.speeds.append(tokens / (time.perf_counter() - start))


def milliseconds(waits: list[float]) -> str:
    last_percentile = sorted(waits)[math.ceil(0.99 * len(waits)) - 1]
    return f"{statistics.median(waits) * 1000:,.0f} | {last_percentile * 1000:,.0f}"


def report(servers: list[Server]) -> None:
    print("| server | short: median ms | 99th | all: median ms | 99th | new tokens/s in a burst |")
    print("|---|---|---|---|---|---|")
    for server in servers:
        short = milliseconds([wait for work, wait in server.waits if work == SHORT])
        every = milliseconds([wait for _, wait in server.waits])
        print(f"| {server.name} | {short} | {every} | {statistics.median(server.speeds):.1f} |")


def start_servers(args: argparse.Namespace, stack: ExitStack) -> list[Server]:
    flags = ["--threads", args.threads, "--max-seqs", SEATS, "--no-prefix-cache", "--draft", "none"]
    flags += shlex.split(args.paceline_flags)
    servers = []
    for name, program in (("Paceline", args.paceline), ("baseline", args.baseline)):
        if program:
            process = stack.enter_context(ServerProcess(program, args.model, *flags))
            servers.append(Server(name, process.address))
    if args.llama_server:
        settings = Settings(args.model, args.threads, args.paceline, [])
        llama = LlamaServer(settings, args.llama_server, args.gguf or settings.gguf_file())
        stack.callback(llama.close)
        llama.generate(SHORT.prompts(seed=0), [1])  # Waits until it has loaded.
        servers.append(Server(llama.name, llama.address))
    return servers


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_paceline_options(parser)
    parser.set_defaults(model="HuggingFaceTB/SmolLM2-135M-Instruct")
    add = parser.add_argument
    add("--baseline", type=Path, metavar="FILE", help="another build of Paceline")
    add("--llama-server", type=Path, metavar="FILE", help="llama.cpp's server")
    add("--gguf", type=Path, metavar="FILE", help="its model; default: that of setup_peers.sh")
    add("--seconds", type=float, default=12, help="of arrivals in a turn; default: %(default)s")
    add("--threads", type=int, default=2, help="default: %(default)s")
    add("--turns", type=int, default=3, help="default: %(default)s")
    args = parser.parse_args()

    with ExitStack() as stack:
        servers = start_servers(args, stack)
        for server in servers:
            server.serve([SHORT, Work(2, 128, 4)], 0, seed=0)
        for turn in range(1, args.turns + 1):
            for server in servers[:: 1 if turn % 2 else -1]:
                server.take_turn(args.seconds, seed=turn)
    report(servers)
    if not args.baseline:
        return 0
    shares = [ours / base for ours, base in zip(servers[0].speeds, servers[1].speeds, strict=True)]
    share = statistics.median(shares)
    print(f"throughput {share:.1%} of the baseline's, turns {min(shares):.1%} to {max(shares):.1%}")
    return 0 if share >= LEAST_SHARE else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except EngineError as error:
        sys.exit(f"first_token.py: {error}")
