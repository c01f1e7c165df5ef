"""Models by name: downloads, the cache that huggingface_hub shares, and a hub that misbehaves."""

import os
import socket
import subprocess
from contextlib import closing

import pytest
from filelock import FileLock
from huggingface_hub import hf_hub_download, scan_cache_dir

from commands import run
from mock_hub import COMMIT, MODEL, MockHub
from tiny_models import make_tiny_llama

WEIGHTS = "model.safetensors"
GENERATE = ["hi", "--max-tokens", "4", "--temperature", "0", "--threads", "1"]


class User:
    """Runs the command against a mock hub, with a cache of its own."""

    def __init__(self, paceline, hub, home):
        self.paceline = paceline
        self.cache = home / "hub"
        self.repository = self.cache / "models--owner--tiny"
        self.snapshot = self.repository / "snapshots" / COMMIT
        self.blob = self.repository / "blobs" / hub.etag(WEIGHTS)
        self.partial = self.blob.with_suffix(".incomplete")
        self.environment = {
            "PATH": os.environ["PATH"],
            "HF_HOME": str(home),
            "HF_ENDPOINT": hub.url() + "/",
        }

    def _generate(self, model, variables):
        return run(self.paceline, "generate", model, *GENERATE, env=self.environment | variables)

    def succeeds(self, model=MODEL, **variables):
        done = self._generate(model, variables)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def fails(self, model=MODEL, **variables):
        """Returns the line that says why."""
        done = self._generate(model, variables)
        assert done.returncode == 1, done.stderr
        assert not self.blob.exists()
        assert not (self.snapshot / WEIGHTS).is_symlink()
        return done.stderr.splitlines()[-1]

    def leave_partial(self, content):
        self.partial.parent.mkdir(parents=True)
        self.partial.write_bytes(content)


@pytest.fixture
def hub(tiny_llama):
    with closing(MockHub(tiny_llama)) as hub:
        yield hub


@pytest.fixture
def user(paceline, hub, tmp_path):
    return User(paceline, hub, tmp_path / "hf home")


@pytest.fixture
def dead_endpoint():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def test_a_name_runs_as_its_folder_does_and_then_needs_no_network(user, hub, tiny_llama):
    assert user.succeeds() == user.succeeds(tiny_llama)
    assert {path.name: path.read_bytes() for path in user.snapshot.iterdir()} == hub.files
    hub.seen.clear()
    user.succeeds()
    user.succeeds(f"{MODEL}@{COMMIT}")
    assert hub.seen == []


def test_huggingface_hub_uses_what_we_fetched(user, hub):
    user.succeeds()
    path = hf_hub_download(MODEL, WEIGHTS, cache_dir=user.cache, local_files_only=True)
    assert path == str(user.snapshot / WEIGHTS)
    scan = scan_cache_dir(user.cache)
    assert scan.warnings == []
    assert [repository.nb_files for repository in scan.repos] == [len(hub.files)]


def test_we_use_what_huggingface_hub_fetched_with_or_without_the_hub(user, hub, dead_endpoint):
    for file in hub.files:
        hf_hub_download(MODEL, file, cache_dir=user.cache, endpoint=hub.url(), token=False)
    hub.seen.clear()
    user.succeeds(HF_HUB_OFFLINE="1")
    assert hub.seen == []
    user.succeeds(HF_ENDPOINT=dead_endpoint)
    hub.revisions.remove(COMMIT)
    user.succeeds()
    hub.revisions.add(COMMIT)
    user.succeeds()
    assert {seen.method for seen in hub.seen} == {"HEAD"}


def test_only_the_indexed_shards_are_fetched(user, hub, tmp_path):
    sharded = make_tiny_llama(tmp_path / "sharded", max_shard_size="200KB")
    hub.files |= {path.name: path.read_bytes() for path in sharded.iterdir()}
    user.succeeds()
    shards = sorted(path.name for path in sharded.glob("*.safetensors"))
    assert len(shards) > 1
    assert sorted(seen.file for seen in hub.downloads()) == shards


def test_tokenize_fetches_no_weights(user, hub):
    assert run(user.paceline, "tokenize", MODEL, stdin="a", env=user.environment).returncode == 0
    assert hub.downloads() == []


def test_an_unsupported_model_is_refused_before_its_weights(user, hub):
    hub.files["config.json"] = hub.files["config.json"].replace(b'"llama"', b'"mamba"')
    assert "mamba" in user.fails()
    assert hub.downloads() == []


@pytest.mark.parametrize(
    "answer",
    [
        (429, {"Retry-After": "0"}),
        (429, {"RateLimit": '"resolvers";r=0;t=0'}),
        (503, {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}),
    ],
)
def test_a_busy_hub_is_waited_out(user, hub, answer):
    hub.busy_answer = answer
    user.succeeds()
    assert {path.name for path in user.snapshot.iterdir()} == hub.files.keys()


def test_a_busy_hub_does_not_make_a_side_file_absent(user, hub):
    user.succeeds()
    (user.snapshot / "generation_config.json").unlink()
    hub.answers["generation_config.json"] = (429, {"Retry-After": "0"})
    done = run(user.paceline, "generate", MODEL, *GENERATE, env=user.environment)
    assert done.returncode == 1
    assert "HTTP 429" in done.stderr


def test_the_template_for_tools_is_fetched(user, hub):
    name = "additional_chat_templates/tool_use.jinja"
    hub.files[name] = b"{{ tools }}"
    user.succeeds()
    assert (user.snapshot / name).read_bytes() == hub.files[name]


@pytest.mark.parametrize(
    "address",
    ["hf.co/{}", "https://huggingface.co/{}/", "https://huggingface.co/{}/tree/main?a=b"],
)
def test_an_address_names_a_model(user, address):
    assert user.succeeds(address.format(MODEL)) == user.succeeds()


def test_revisions_and_renamed_models(user, hub):
    hub.revisions.add("refs/pr/3")
    user.succeeds(f"{MODEL}@refs/pr/3")
    assert (user.repository / "refs/refs/pr/3").read_text() == COMMIT
    user.succeeds("owner/old-name")


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_not_to_storage(user, hub, source):
    if source == "variable":
        user.succeeds(HF_TOKEN="made-up\n")
    else:
        user.cache.mkdir(parents=True)
        (user.cache.parent / "token").write_text("made-up\n")
        user.succeeds()
    sent = {(seen.server, seen.headers.get("Authorization")) for seen in hub.seen}
    assert sent == {("hub", "Bearer made-up"), ("storage", None)}


def test_a_refused_token_is_blamed_and_not_shown(user, hub):
    hub.answers["config.json"] = (401, {"WWW-Authenticate": 'Bearer realm="hub"'})
    message = user.fails(HF_TOKEN="made-up")
    assert "check your HF_TOKEN" in message
    assert "made-up" not in message


def test_a_broken_connection_carries_on_where_it_broke(user, hub):
    hub.send_large = lambda body: body[:100_000]
    user.succeeds()
    starts = range(100_000, len(hub.files[WEIGHTS]), 100_000)
    ranges = [seen.headers.get("Range") for seen in hub.downloads()]
    assert ranges == [None, *(f"bytes={start}-" for start in starts)]
    assert user.blob.read_bytes() == hub.files[WEIGHTS]


def test_a_download_that_stalls_is_kept_for_the_next_run(user, hub):
    hub.send_large = lambda body: body[: 1000 if len(hub.downloads()) == 1 else 0]
    message = user.fails()
    assert WEIGHTS in message
    assert "secret" not in message
    hub.send_large = lambda body: body
    user.succeeds()
    assert hub.downloads()[-1].headers["Range"] == "bytes=1000-"


@pytest.mark.parametrize("left", ["damaged", "too long", "whole", "range ignored"])
def test_whatever_an_earlier_run_left_the_file_comes_out_right(user, hub, left):
    weights = hub.files[WEIGHTS]
    partial = {"damaged": b"x" * 999, "too long": weights + b"x", "whole": weights}
    user.leave_partial(partial.get(left, weights[:999]))
    hub.honours_ranges = left != "range ignored"
    user.succeeds()
    assert user.blob.read_bytes() == weights
    assert len(hub.downloads()) == {"damaged": 2, "whole": 0}.get(left, 1)


def test_a_wrong_hash_keeps_a_file_out(user, hub, monkeypatch):
    hub.send_large = lambda body: body[:-1] + bytes([body[-1] ^ 1])
    assert "model.safetensors arrived damaged" in user.fails()
    monkeypatch.setattr(hub, "etag", lambda file: "0" * 40)
    assert "config.json arrived damaged" in user.fails("owner/old-name")


def test_a_download_waits_for_the_lock_that_huggingface_hub_takes(user, hub):
    lock = user.cache / ".locks" / user.repository.name / f"{user.blob.name}.lock"
    command = [user.paceline, "generate", MODEL, *GENERATE]
    with FileLock(lock):
        process = subprocess.Popen(
            command, env=user.environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        assert any(b"waiting for another download" in line for line in process.stderr)
        user.blob.write_bytes(hub.files[WEIGHTS])
    process.communicate(timeout=60)
    assert process.returncode == 0
    assert hub.downloads() == []


def test_a_full_disk(user):
    user.partial.parent.mkdir(parents=True)
    user.partial.symlink_to("/dev/full")
    assert "No space left on device" in user.fails()


def test_a_cache_that_cannot_be_made(user, tmp_path):
    (tmp_path / "file").touch()
    assert "Not a directory" in user.fails(HF_HUB_CACHE=str(tmp_path / "file" / "cache"))


LARGE = {"X-Repo-Commit": COMMIT, "X-Linked-Etag": "abc", "X-Linked-Size": 2**60}


@pytest.mark.parametrize(
    ("file", "status", "headers", "named"),
    [
        (WEIGHTS, 200, LARGE, "not enough disk space"),
        (WEIGHTS, 200, LARGE | {"X-Linked-Etag": "../escape"}, "as a model hub does"),
        (WEIGHTS, 404, {"X-Error-Code": "EntryNotFound"}, "no model.safetensors"),
        ("config.json", 200, LARGE | {"X-Repo-Commit": "../escape"}, "as a model hub does"),
        ("config.json", 200, {}, "as a model hub does"),
        ("config.json", 302, {"Location": "config.json"}, "redirects more than"),
        ("config.json", 401, {"X-Error-Code": "GatedRepo"}, "gated"),
        ("config.json", 404, {}, "no config.json"),
        ("config.json", 503, {}, "HTTP 503"),
        # Going on without a side file would change what the model writes.
        ("generation_config.json", 503, {}, "HTTP 503"),
        ("generation_config.json", 429, {"Retry-After": "0"}, "HTTP 429"),
        ("generation_config.json", 429, {"Retry-After": "3600"}, "try again in 3600 s"),
    ],
)
def test_a_wrong_answer_is_named(user, hub, file, status, headers, named):
    hub.answers[file] = (status, headers)
    assert named in user.fails()


@pytest.mark.parametrize(
    ("model", "named"),
    [
        ("owner/misspelt", "HF_TOKEN"),
        (f"{MODEL}@v9", "no revision v9"),
        (f"{MODEL}@../x", "neither a folder, a GGUF"),
        ("./no/such folder", "neither a folder, a GGUF"),
        ("tiny", "owner/name"),
        (__file__, "is not a GGUF file"),
    ],
    ids=["misspelt", "revision", "bad revision", "path", "no owner", "file"],
)
def test_a_wrong_name_is_explained(user, model, named):
    assert named in user.fails(model)
    assert not user.cache.exists()


def test_no_hub_and_no_cache(user, hub, dead_endpoint):
    assert dead_endpoint in user.fails(HF_ENDPOINT=dead_endpoint)
    assert "HF_HUB_OFFLINE" in user.fails(HF_HUB_OFFLINE="True")
    assert hub.seen == []
