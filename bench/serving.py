#!/usr/bin/env python3
"""Measures what the server costs.

throughput  8 streaming clients, in turns with `paceline batch` on the same requests. The bound is
            97% of batch's tokens a second, as the median over the turns.
gaps        the longest wait between a running stream's tokens while a prompt of 4,000 tokens is
            admitted. The bound is 300 ms.

The exit status is 1 if the bound is passed.
"""

import argparse
import selectors
import shlex
import socket
import statistics
import sys
import time
from contextlib import closing
from itertools import pairwise

from engines import Paceline, Settings, add_paceline_options, paceline_requests
from server_process import ServerProcess
from work import Work

LEAST_SHARE = 0.97
LONGEST_GAP_SECONDS = 0.3


class Clients:
    """Reads many replies on one thread, without parsing them, so as to take little of the CPU."""

    def __init__(self, server: ServerProcess) -> None:
        self._server = server
        self._selector = selectors.DefaultSelector()
        self.arrivals: dict[socket.socket, list[float]] = {}
        self.replies: dict[socket.socket, bytes] = {}

    def stream(self, prompts: list[list[int]], new_tokens: int) -> list[socket.socket]:
        requests = paceline_requests(prompts, new_tokens)
        # With its id, even a token that has no text of its own gets a chunk.
        options = {
            "stream": True,
            "stream_options": {"include_usage": True},
            "return_token_ids": True,
        }
        connections = [self._server.send(request | options) for request in requests]
        for connection in connections:
            self._selector.register(connection, selectors.EVENT_READ)
            self.arrivals[connection], self.replies[connection] = [], b""
        return connections

    def read(self) -> None:
        for key, _ in self._selector.select():
            connection = key.fileobj
            assert isinstance(connection, socket.socket)
            data = connection.recv(1 << 16)
            self.replies[connection] += data
            if b"data: " in data:
                self.arrivals[connection].append(time.perf_counter())
            if not data:
                self._selector.unregister(connection)
                connection.close()

    def finish(self, connections: list[socket.socket], new_tokens: int) -> None:
        for connection in connections:
            while connection.fileno() >= 0:
                self.read()
            if f'"completion_tokens":{new_tokens},'.encode() not in self.replies[connection]:
                sys.exit(f"serving.py: an unexpected reply: {self.replies[connection][-500:]!r}")


def served_speed(server: ServerProcess, work: Work, seed: int) -> float:
    clients, prompts = Clients(server), work.prompts(seed)
    start = time.perf_counter()
    clients.finish(clients.stream(prompts, work.new_tokens), work.new_tokens)
    return work.counted_tokens / (time.perf_counter() - start)


def measure_throughput(server: ServerProcess, settings: Settings, turns: int) -> bool:
    work = Work.streams(8)
    with closing(Paceline(settings, work)) as batch:
        batch.speed(work.warm_up(), seed=0)
        served_speed(server, work.warm_up(), seed=0)
        seeds = range(1, turns + 1)
        pairs = [(batch.speed(work, seed), served_speed(server, work, seed)) for seed in seeds]
    shares = [served / batched for batched, served in pairs]
    batched, served = (statistics.median(speeds) for speeds in zip(*pairs, strict=True))
    print(f"batch {batched:.0f} tokens/s, server {served:.0f} tokens/s")
    print(f"share {statistics.median(shares):.1%}, turns {min(shares):.1%} to {max(shares):.1%}")
    return statistics.median(shares) >= LEAST_SHARE


def measure_gaps(server: ServerProcess) -> bool:
    clients = Clients(server)
    streams = clients.stream(Work.streams(4).prompts(seed=1), new_tokens=4000)
    while min(len(clients.arrivals[stream]) for stream in streams) < 16:
        clients.read()
    start = time.perf_counter()
    clients.finish(clients.stream(Work.prompt(4000).prompts(seed=2), 1), new_tokens=1)
    end = time.perf_counter()
    timelines = [[*clients.arrivals[stream], end] for stream in streams]
    gaps = [b - a for times in timelines for a, b in pairwise(times) if b > start]
    print(f"the prompt took {end - start:.1f} s, beside {len(streams)} streams")
    print(f"their gaps: median {statistics.median(gaps):.3f} s, longest {max(gaps):.3f} s")
    return max(gaps) <= LONGEST_GAP_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["throughput", "gaps"])
    add_paceline_options(parser)
    parser.set_defaults(model="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--turns", type=int, default=9, help="default: %(default)s")
    args = parser.parse_args()

    flags = shlex.split(args.paceline_flags)
    plain = ["--threads", args.threads, "--no-prefix-cache", "--draft", "none"]
    with ServerProcess(args.paceline, args.model, *plain, *flags) as server:
        if args.what == "gaps":
            return 0 if measure_gaps(server) else 1
        settings = Settings(args.model, args.threads, args.paceline, flags)
        return 0 if measure_throughput(server, settings, args.turns) else 1


if __name__ == "__main__":
    sys.exit(main())
