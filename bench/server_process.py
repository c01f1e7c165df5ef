"""`paceline serve` as a child process, for the benchmarks and the tests."""

import http.client
import json
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self


class ServerProcess:
    """Starts a server on a free port, and waits until it listens."""

    def __init__(self, paceline: Path, model: object, *flags: object, **popen: Any) -> None:
        command = [str(word) for word in (paceline, "serve", model, "--port", 0, *flags)]
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115 (closed with the process)
        self.process = subprocess.Popen(command, stderr=self._log, **popen)
        while not (ready := re.search(r" at (http://.*:(\d+))\n", self.log())):
            if self.process.poll() is not None:
                raise RuntimeError(f"the server did not start:\n{self.log()}")
            time.sleep(0.01)
        self.url = ready[1]
        self.address = ("127.0.0.1", int(ready[2]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self._log.close()

    def log(self) -> str:
        return Path(self._log.name).read_text()

    def call(
        self, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> tuple[http.client.HTTPResponse, bytes]:
        """Posts JSON, or bytes as they are. Without a body it gets."""
        connection = http.client.HTTPConnection(*self.address, timeout=300)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            connection.request("GET" if data is None else "POST", path, data, headers or {})
            response = connection.getresponse()
            return response, response.read()
        finally:
            connection.close()

    def json(self, path: str, body: object = None, status: int = 200) -> Any:
        response, data = self.call(path, body)
        if response.status != status:
            raise RuntimeError(f"status {response.status}, not {status}: {data[:500]!r}")
        return json.loads(data)

    def send(self, body: object, path: str = "/v1/completions") -> socket.socket:
        """Posts JSON on a connection of its own, and leaves the reply to the caller."""
        data = json.dumps(body).encode()
        head = f"POST {path} HTTP/1.1\r\nConnection: close\r\nContent-Length: {len(data)}\r\n\r\n"
        connection = socket.create_connection(self.address, timeout=300)
        connection.sendall(head.encode() + data)
        return connection

    def metrics(self) -> dict[str, float]:
        lines = self.call("/metrics")[1].decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix("paceline_"): float(value) for name, value in samples}
