"""Runs the `paceline` command for tests."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path


def run(paceline, *arguments, stdin=b"", timeout=600, **options):
    """Runs the command to its end, whatever its status. `stdout` and `stderr` come back as text."""
    done = subprocess.run(
        [str(paceline), *map(str, arguments)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        timeout=timeout,
        check=False,
        **options,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def to_jsonl(requests):
    """One line for each request. A request given as bytes is written as it is."""
    lines = (r if isinstance(r, bytes) else json.dumps(r).encode() for r in requests)
    return b"".join(line + b"\n" for line in lines)


def from_jsonl(data):
    """Splits bytes, not text, because text also splits at U+2028 and its like."""
    return [
        json.loads(line) for line in (data.encode() if isinstance(data, str) else data).splitlines()
    ]


@dataclass
class BatchRun:
    """What `paceline batch` gave. It unpacks as `lines, stats`."""

    lines: list
    stats: dict
    stderr: str

    def __iter__(self):
        return iter((self.lines, self.stats))


def run_batch(paceline, model, requests, *flags, status=0, timeout=600):
    """Runs a list of requests, or a whole file given as bytes, and checks the exit status."""
    with tempfile.TemporaryDirectory() as folder:
        source, results, stats = (Path(folder, name) for name in ("in", "out", "stats"))
        source.write_bytes(requests if isinstance(requests, bytes) else to_jsonl(requests))
        files = ["-i", source, "-o", results, "--stats", stats]
        done = run(paceline, "batch", model, *files, *flags, timeout=timeout)
        lines = from_jsonl(results.read_bytes()) if results.exists() else []
        errors = [line["error"] for line in lines if line.get("error")]
        assert done.returncode == status, f"status {done.returncode}: {done.stderr}{errors[:3]}"
        return BatchRun(lines, json.loads(stats.read_text()), done.stderr)
