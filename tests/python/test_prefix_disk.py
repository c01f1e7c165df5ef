"""Prefixes on disk: the same bits after a restart, and never a hit that should not be."""

import os
import random
import resource
import shutil
import stat

import pytest
from safetensors.torch import load_file, save_file

from commands import run, run_batch, to_jsonl
from hybrids import add_mtp
from paceline import LLM, SamplingParams
from served import COMPLETIONS, wait_until
from server_process import ServerProcess
from test_families import CASES
from tiny_adapters import make_adapter
from tiny_models import make_tiny_model, tiny_config

PROMPT = random.Random(3).choices(range(3, 301), k=345)
BLOCKS = 10  # Of 32 tokens.
SAMPLING = {"max_tokens": 12, "temperature": 0.7, "seed": 1, "logprobs": 2, "ignore_eos": True}
REQUEST = SAMPLING | {"prompt": PROMPT}


def answer(paceline, model, *flags, request=REQUEST):
    """The choices, and how many tokens were not computed."""
    (line,), _ = run_batch(paceline, model, [request], "--threads", 1, *flags)
    return line["choices"], line["usage"]["prompt_tokens_details"]["cached_tokens"]


def blocks_in(folder):
    """From the prompt's start to its end, if there is one prompt and one group."""
    return sorted(folder.rglob("*.kv"), key=lambda path: -path.stat().st_mtime_ns)


@pytest.fixture
def disk(tmp_path):
    return ["--prefix-cache-dir", tmp_path / "cache" / "here"]


@pytest.fixture(scope="module")
def plain(paceline, tiny_llama):
    return answer(paceline, tiny_llama)[0]


@pytest.mark.parametrize("name", ["llama2", "mistral", "gemma3", "qwen3.5"])
def test_every_kind_of_group_survives_a_restart(paceline, tmp_path, disk, name):
    model_type, settings = CASES[name]
    model = make_tiny_model(tmp_path / "model", tiny_config(model_type, **settings))
    if name == "qwen3.5":
        add_mtp(model)  # It drafts from hidden states, which are kept beside the blocks.
    expected, _ = answer(paceline, model, "--draft", "none")
    assert answer(paceline, model, *disk) == (expected, 0)
    assert answer(paceline, model, *disk, "--max-batch-tokens", 7) == (expected, 320)

    # Where a second prompt parts from the first, a third finds what it needs.
    second, third = (SAMPLING | {"prompt": PROMPT[:140] + [token] * 70} for token in (5, 6))
    assert answer(paceline, model, *disk, request=second)[1] in (0, 128)
    expected, _ = answer(paceline, model, request=third)
    assert answer(paceline, model, *disk, request=third) == (expected, 128)


def test_a_killed_server_leaves_its_prefixes(paceline, tiny_llama, plain, disk):
    with ServerProcess(paceline, tiny_llama, *disk, "--threads", 1) as server:
        server.json(COMPLETIONS, REQUEST)
        wait_until(lambda: len(list(disk[1].rglob("*.kv"))) == BLOCKS)
    torn = blocks_in(disk[1])[0].with_suffix(".kv.1f.tmp")
    torn.write_bytes(b"half")
    assert answer(paceline, tiny_llama, *disk) == (plain, 320)
    assert not torn.exists()


def test_the_key_covers_all_that_changes_a_block(paceline, tiny_llama, tmp_path, disk):
    def cached(*flags, base=tiny_llama, **fields):
        return answer(paceline, base, *disk, *flags, request=REQUEST | fields)[1]

    assert cached() == 0
    copy = shutil.copytree(tiny_llama, tmp_path / "copy")
    assert cached(base=copy) == 320
    # One weight, of a token that the prompt lacks.
    tensors = {name: t.clone() for name, t in load_file(copy / "model.safetensors").items()}
    tensors["model.embed_tokens.weight"][0, 0] += 1
    save_file(tensors, copy / "model.safetensors", metadata={"format": "pt"})
    assert cached(base=copy) == 0

    assert cached("--weights", "q4") == 0
    assert cached("--kv-type", "f16") == 0
    assert cached("--max-model-len", 400) == 0
    assert [cached(cache_salt=salt) for salt in "aba"] == [0, 0, 320]
    one, other = (make_adapter(tiny_llama, tmp_path / str(seed), seed=seed) for seed in (1, 2))
    assert cached("--lora-modules", f"a={one}", model="a") == 0
    assert cached("--lora-modules", f"a={other}", model="a") == 0
    assert cached("--lora-modules", f"b={one}", model="b") == 320


def flip_a_bit(path, _other):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def replace_by_link(path, _other):
    path.symlink_to(path.rename(path.with_name("moved")))


def replace_by_pipe(path, _other):
    path.unlink()
    os.mkfifo(path)


DAMAGE = {
    "bit": flip_a_bit,
    "cut": lambda path, _other: os.truncate(path, 100),
    "longer": lambda path, _other: path.write_bytes(path.read_bytes() + b"x"),
    "another block": lambda path, other: shutil.copy(other, path),
    "missing": lambda path, _other: path.unlink(),
    "link": replace_by_link,
    "pipe": replace_by_pipe,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_or_foreign_file_is_a_miss(paceline, tiny_llama, plain, disk, damage):
    answer(paceline, tiny_llama, *disk)
    blocks = blocks_in(disk[1])
    DAMAGE[damage](blocks[3], blocks[4])
    assert answer(paceline, tiny_llama, *disk) == (plain, 96)
    assert answer(paceline, tiny_llama, *disk) == (plain, 320)


def test_the_cap_keeps_the_starts_of_the_latest_prompts(paceline, tiny_llama, plain, disk):
    answer(paceline, tiny_llama, *disk)
    first = blocks_in(disk[1])[0]
    own = first.with_name("notes.txt")
    own.write_text("The user's own.")
    size = -(-first.stat().st_size // 4096) * 4096
    capped = [*disk, "--prefix-cache-disk", 6 * size]
    for _ in range(2):
        assert answer(paceline, tiny_llama, *capped) == (plain, 192)
        assert len(blocks_in(disk[1])) == 6

    other = SAMPLING | {"prompt": [7] * 70}
    assert [answer(paceline, tiny_llama, *capped, request=other)[1] for _ in range(2)] == [0, 64]
    assert len(blocks_in(disk[1])) == 6
    assert answer(paceline, tiny_llama, *capped) == (plain, 128)
    assert own.exists()


def test_only_the_user_can_read_the_files(tiny_llama, tmp_path):
    before = os.umask(0)
    try:
        for expected in (0, 320):
            with LLM(tiny_llama, prefix_cache_dir=tmp_path / "cache", threads=1) as llm:
                (result,) = llm.generate(PROMPT, SamplingParams(max_tokens=1), use_tqdm=False)
            assert result.num_cached_tokens == expected
    finally:
        os.umask(before)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")]
    assert sorted(modes) == [0o600] * BLOCKS + [0o700] * 2


def test_a_disk_that_takes_nothing_costs_one_warning(paceline, tiny_llama, disk):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    command = ["batch", tiny_llama, "-i", "-", *disk]
    done = run(paceline, *command, stdin=to_jsonl([REQUEST]), preexec_fn=limit_files)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("not kept on disk") == 1
    assert not any(path.is_file() for path in disk[1].rglob("*"))


def test_bad_options_are_refused(paceline, tiny_llama, disk):
    for flags, message in [
        (["--prefix-cache-disk", "1G"], "needs prefix_cache_dir"),
        ([*disk, "--no-prefix-cache"], "which is off"),
        (["--prefix-cache-dir", tiny_llama / "config.json"], "Not a directory"),
    ]:
        done = run(paceline, "generate", tiny_llama, "Hi", *flags)
        assert done.returncode != 0
        assert message in done.stderr
