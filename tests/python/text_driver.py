"""Talks to tests/text/driver.cpp, which opens the tokenizer and the chat templates to Python."""

import json
import subprocess
from contextlib import contextmanager


class RefusedError(Exception):
    """The driver answered with a paceline::Error."""


@contextmanager
def text_driver(build_dir):
    """Gives a function that takes a request's fields and returns the reply."""
    command = [build_dir / "tests" / "text_driver"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(**request):
            process.stdin.write(json.dumps(request, default=str).encode() + b"\n")
            process.stdin.flush()
            line = process.stdout.readline()
            assert line, f"the driver died with status {process.wait()}"
            reply = json.loads(line)
            if "error" in reply:
                raise RefusedError(reply["error"])
            return reply

        yield ask
    assert process.returncode == 0
