"""GGUF files by name, as owner/repo:QUANT."""

import json
import os
from contextlib import closing

import numpy as np
import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir

from commands import run
from gguf_files import Type, from_folder
from mock_hub import MODEL, MockHub

GENERATE = ["hi", "--max-tokens", "4", "--temperature", "0", "--threads", "1"]
PARTS = [f"big/Tiny-Q8_0-0000{part}-of-00003.gguf" for part in (1, 2, 3)]
SINGLE = ["Tiny-Q4_K_M.gguf", "Tiny-UD-Q4_K_M.gguf", "tiny.f16.gguf", "mmproj-Tiny-f16.gguf"]


@pytest.fixture
def hub(tiny_llama, tmp_path):
    folder = tmp_path / "repository"
    (folder / "big").mkdir(parents=True)
    model = from_folder(tiny_llama)
    model.write(folder / "big" / "Tiny-Q8_0.gguf", split_max_tensors=8)
    for name in SINGLE:
        model.keys["general.name"] = name  # So that each is a blob of its own.
        model.write(folder / name)
    with closing(MockHub(folder)) as hub:
        yield hub


@pytest.fixture
def command(paceline, hub, tmp_path):
    def run_with_hub(*arguments, **variables):
        variables |= {"PATH": os.environ["PATH"], "HF_HOME": tmp_path, "HF_ENDPOINT": hub.url()}
        return run(paceline, *arguments, env=variables)

    return run_with_hub


@pytest.mark.parametrize(
    ("ending", "files"),
    [
        (":Q4_K_M", SINGLE[:1]),
        ("@main:ud-q4_k_m", SINGLE[1:2]),
        (":F16", SINGLE[2:3]),
        (":tiny.f16.gguf", SINGLE[2:3]),
        (":q8_0", PARTS),
    ],
)
def test_only_the_named_files_are_fetched_and_only_once(command, hub, tmp_path, ending, files):
    local = command("generate", tmp_path / "repository" / files[0], *GENERATE)
    first = command("generate", MODEL + ending, *GENERATE)
    assert (first.returncode, first.stdout) == (0, local.stdout), first.stderr
    assert [seen.file for seen in hub.downloads()] == files
    hub.seen.clear()
    assert command("generate", MODEL + ending, *GENERATE).stdout == first.stdout
    assert hub.seen == []

    cache = tmp_path / "hub"
    assert scan_cache_dir(cache).warnings == []
    assert hf_hub_download(MODEL, files[-1], cache_dir=cache, local_files_only=True)


def test_tokenize_fetches_only_the_first_part(command, hub):
    assert json.loads(command("tokenize", f"{MODEL}:Q8_0").stdout) == []
    assert [seen.file for seen in hub.downloads()] == PARTS[:1]
    offline = command("generate", f"{MODEL}:Q8_0", *GENERATE, HF_HUB_OFFLINE="1")
    assert f"{PARTS[1]} is not in the cache" in offline.stderr
    assert command("generate", f"{MODEL}:Q8_0", *GENERATE).returncode == 0


def test_what_does_not_match_is_explained(command, hub):
    def problem(model, **variables):
        done = command("tokenize", model, **variables)
        assert done.returncode == 1
        return done.stderr.splitlines()[-1]

    hub.files["../outside-Q2_K.gguf"] = b""
    assert problem(f"{MODEL}:Q2_K").endswith("it has F16, Q4_K_M, Q8_0, UD-Q4_K_M")
    assert ":Q4_K_M" in problem(MODEL)
    assert "HF_TOKEN" in problem("owner/misspelt:Q4_K_M")
    assert "no revision v9" in problem(f"{MODEL}@v9:Q4_K_M")
    assert "HF_HUB_OFFLINE" in problem(f"{MODEL}:Q4_K_M", HF_HUB_OFFLINE="1")
    assert "neither" in problem(f"{MODEL}:")
    assert "there is no file models/absent.gguf" in problem("models/absent.gguf")
    hub.files["Other-F16.gguf"] = b""
    assert problem(f"{MODEL}:F16").endswith("Other-F16.gguf, tiny.f16.gguf")
    hub.files = {"README.md": b""}
    assert "no GGUF files" in problem(f"{MODEL}:F16")
    assert hub.downloads() == []


@pytest.mark.parametrize("fault", ["family", "type", "setting"])
def test_a_file_that_cannot_run_is_refused_by_its_header(command, hub, tiny_llama, tmp_path, fault):
    model = from_folder(tiny_llama)
    kind, size = (Type.IQ1_S, 50) if fault == "type" else (Type.Q4_K, 144)
    model.tensors["large"] = kind, np.zeros((40_000, size), np.uint8)
    model.architecture = "qwen4exp" if fault == "family" else "llama"
    model.keys["llama.rope.scaling.type"] = "dynamic"
    hub.files["Large-Q2_K.gguf"] = model.write(tmp_path / "large.gguf").read_bytes()
    hub.send_large = lambda body: body[:1_500_000]  # So the whole can never arrive at once.
    problem = command("generate", f"{MODEL}:Q2_K", *GENERATE).stderr.splitlines()[-1]
    named = {"family": "The nearest that it runs is qwen", "type": "IQ1_S", "setting": "dynamic"}
    assert f"{MODEL}:Q2_K" in problem
    assert named[fault] in problem
    assert len(hub.downloads()) == 1
