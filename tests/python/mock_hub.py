"""A model hub on loopback that answers as Hugging Face's does, and can be made to misbehave."""

import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

MODEL = "owner/tiny"
COMMIT = "c0ffee" + "0" * 34


@dataclass
class Seen:
    """One request, to the hub or to its storage."""

    server: str
    method: str
    file: str
    headers: dict


def is_large(file):
    return file.endswith((".safetensors", ".gguf"))


class MockHub:
    """Serves small files itself, and redirects large ones to storage on another port."""

    def __init__(self, folder):
        files = (path for path in folder.rglob("*") if path.is_file())
        self.files = {str(path.relative_to(folder)): path.read_bytes() for path in files}
        self.revisions = {"main", COMMIT}
        self.seen = []
        self.answers = {}  # By file: a status and headers, in place of the usual ones.
        self.busy_answer = None  # If set, what each request gets every other time.
        self.honours_ranges = True
        self.send_large = lambda body: body  # What storage sends of the bytes that it announced.
        self._servers = {name: self._serve(name) for name in ("hub", "storage")}

    def url(self, server="hub"):
        return f"http://127.0.0.1:{self._servers[server].server_port}"

    def etag(self, file):
        content = self.files[file]
        if is_large(file):
            return hashlib.sha256(content).hexdigest()
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()

    def downloads(self):
        """The requests that storage got for a body."""
        return [seen for seen in self.seen if (seen.server, seen.method) == ("storage", "GET")]

    def close(self):
        for server in self._servers.values():
            server.shutdown()
            server.server_close()

    def _answer_as_hub(self, path):
        listing = path.startswith("/api/models/")
        path = path.removeprefix("/api/models")
        name, _, rest = path[1:].partition("/revision/" if listing else "/resolve/")
        revision, _, file = rest.partition("/")
        if name == "owner/old-name":
            return 307, {"Location": f"/{MODEL}/resolve/{rest}"}, b""
        if name != MODEL:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if unquote(revision) not in self.revisions:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if listing:
            siblings = [{"rfilename": file} for file in self.files]
            return 200, {}, json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode()
        if file in self.answers:
            return *self.answers[file], b""
        headers = {"X-Repo-Commit": COMMIT}
        if file not in self.files:
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        if not is_large(file):
            return 200, headers | {"ETag": f'W/"{self.etag(file)}"'}, self.files[file]
        headers["Location"] = f"{self.url('storage')}/{file}?signature=secret"
        headers["X-Linked-Etag"] = f'"{self.etag(file)}"'
        headers["X-Linked-Size"] = len(self.files[file])
        return 302, headers, b"Found. Redirecting."

    def _answer_as_storage(self, file, wanted):
        content = self.files[file]
        if not wanted or not self.honours_ranges:
            return 200, {}, content
        start = int(wanted.removeprefix("bytes=").removesuffix("-"))
        return 206, {"Content-Range": f"bytes {start}-{len(content) - 1}/*"}, content[start:]

    def _handle(self, server, request):
        path = request.path.partition("?")[0]
        file = path[1:] if server == "storage" else path.rpartition("/")[2]
        self.seen.append(Seen(server, request.command, file, dict(request.headers)))
        if self.busy_answer and self.seen.count(self.seen[-1]) % 2 == 1:
            status, headers, body = *self.busy_answer, b""
        elif server == "hub":
            status, headers, body = self._answer_as_hub(path)
        else:
            status, headers, body = self._answer_as_storage(file, request.headers["Range"])
        request.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            request.send_header(name, value)
        request.end_headers()
        if request.command == "GET":
            request.wfile.write(self.send_large(body) if server == "storage" else body)

    def _serve(self, name):
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                hub._handle(name, self)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        return server
