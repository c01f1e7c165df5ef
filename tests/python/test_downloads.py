"""`pull`, `list` and `rm`, held to what huggingface_hub makes of the same cache."""

import os
import re
from contextlib import closing

import pytest
from filelock import FileLock
from huggingface_hub import hf_hub_download, scan_cache_dir

from commands import run
from mock_hub import MODEL, MockHub

QUANTS = {
    "tiny-Q8_0.gguf": b"8" * 30_000,
    "big/tiny-Q4_K_M-00001-of-00002.gguf": b"4" * 10_000,
    "big/tiny-Q4_K_M-00002-of-00002.gguf": b"5" * 2_000,
}


@pytest.fixture
def hub(tiny_llama):
    with closing(MockHub(tiny_llama)) as hub:
        hub.files |= QUANTS
        yield hub


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "my cache"


@pytest.fixture
def command(paceline, hub, cache):
    def command(*arguments, status=0, **variables):
        own = {"PATH": os.environ["PATH"], "HF_HUB_CACHE": str(cache), "HF_ENDPOINT": hub.url()}
        done = run(paceline, *arguments, env=own | variables)
        assert done.returncode == status, done.stderr
        return done.stdout if status == 0 else done.stderr

    return command


def listed(command, *text):
    return {
        name: size
        for name, size, *_ in map(re.compile("  +").split, command("list", *text).splitlines()[1:])
    }


def fetch_quants(hub, cache):
    for file in QUANTS:
        hf_hub_download(MODEL, file, cache_dir=cache, endpoint=hub.url())


def test_a_pulled_model_runs_without_the_hub_until_it_is_removed(command, cache):
    generate = ["generate", MODEL, "hi", "--max-tokens", 1, "--threads", 1]
    assert listed(command) == {}
    folder = command("pull", MODEL)
    [repository] = scan_cache_dir(cache).repos
    assert folder == f"{repository.refs['main'].snapshot_path}\n"
    assert listed(command) == {MODEL: f"{repository.size_on_disk / 1000:.0f} kB"}
    assert listed(command, "another") == {}
    command(*generate, HF_HUB_OFFLINE="1")
    command("rm", MODEL)
    assert not list(cache.glob("models--*"))
    assert "not in the cache" in command(*generate, status=1, HF_HUB_OFFLINE="1")


def test_rm_deletes_one_line_of_the_list_and_no_more(command, hub, cache):
    command("pull", MODEL)
    fetch_quants(hub, cache)
    assert listed(command, ":") == {f"{MODEL}:Q4_K_M": "12 kB", f"{MODEL}:Q8_0": "30 kB"}
    command("rm", f"{MODEL}:q4_k_m", MODEL)
    found = scan_cache_dir(cache)
    [revision] = next(iter(found.repos)).revisions
    assert (found.warnings, [file.file_name for file in revision.files]) == ([], ["tiny-Q8_0.gguf"])
    assert [blob.name for blob in cache.glob("*/blobs/*")] == [hub.etag("tiny-Q8_0.gguf")]
    assert f"which has {MODEL}:Q8_0" in command("rm", MODEL, status=1)


def test_rm_refuses_what_is_no_finished_download_and_deletes_nothing(command, cache, tmp_path):
    command("pull", MODEL)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes").write_text("kept")
    before = sorted(tmp_path.rglob("*"))
    for name, cause in [(tmp_path / "mine", "a path"), ("owner/tin", "not in the cache")]:
        assert cause in command("rm", MODEL, name, status=1)
    with FileLock(next(cache.glob(".locks/*/*.lock"))):
        assert "is being downloaded" in command("rm", MODEL, status=1)
        assert sorted(tmp_path.rglob("*")) == before

    next(cache.glob("*/snapshots/*")).joinpath("linked").symlink_to(tmp_path / "mine")
    next(cache.glob("*/blobs")).joinpath("0.incomplete").touch()
    assert command("list").endswith("unfinished\n")
    command("rm", MODEL)
    assert (tmp_path / "mine" / "notes").read_text() == "kept"


def test_pull_takes_heads_and_adapters_and_refuses_what_cannot_run(command, hub, cache):
    config = b'{"speculators_model_type": "eagle3"}'
    hub.files = {"config.json": b'{"model_type": "abacus"}', "model.safetensors": b"weights"}
    assert "abacus" in command("pull", MODEL, status=1)
    assert not hub.downloads()
    command("rm", MODEL)
    hub.files["config.json"] = config
    command("pull", MODEL)
    assert next(cache.glob("*/snapshots/*/model.safetensors")).read_bytes() == b"weights"
    command("rm", MODEL)
    hub.files = {"adapter_config.json": b"{}", "adapter_model.safetensors": b"adapter"}
    command("pull", MODEL)
    assert {file.name for file in cache.glob("*/snapshots/*/*")} == set(hub.files)
