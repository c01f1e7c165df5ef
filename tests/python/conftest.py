"""Fixtures that the end-to-end tests share."""

import os
import signal
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import hf_hub_download

pytest_plugins = ["strict_skips"]

REPOSITORY = Path(__file__).resolve().parents[2]

# Each worker has a core, and tiny models gain nothing from threads. Set before PyTorch is imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("RAYON_NUM_THREADS", "1")

# A shell's background job ignores SIGINT, and so would every command that a test sends it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def build_dir() -> Path:
    return Path(os.environ.get("PACELINE_BUILD_DIR", REPOSITORY / "build")).resolve()


@pytest.fixture(scope="session")
def paceline(build_dir: Path) -> Path:
    """The command."""
    command = build_dir / "paceline"
    if not command.exists():
        pytest.fail(f"{command} is not built: run `make`, or set PACELINE_BUILD_DIR")
    return command


@pytest.fixture(scope="session")
def smollm_135m() -> Path:
    """The folder of a small published model."""
    # By name, since not every mirror of the hub can list a model's files.
    stems = ["config", "generation_config", "special_tokens_map", "tokenizer", "tokenizer_config"]
    files = [*(f"{stem}.json" for stem in stems), "model.safetensors"]
    paths = [hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", file) for file in files]
    return Path(paths[0]).parent


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """Third-party test data, which is kept beside the repository and not in it."""
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The folder of a seeded random Llama in f32. Copy it before changing it."""
    # Importing PyTorch takes seconds, which tests that need no model should not pay.
    from tiny_models import make_tiny_llama

    return make_tiny_llama(tmp_path_factory.mktemp("tiny_llama"))


@pytest.fixture(scope="session")
def long_llama(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """As `tiny_llama`, with a context that takes minutes to fill."""
    from tiny_models import make_tiny_llama

    return make_tiny_llama(tmp_path_factory.mktemp("long_llama"), max_position_embeddings=1 << 18)


@pytest.fixture(scope="module")
def small_and_untimed(paceline: Path):
    """For the trainer. Each look at the clock takes a second, so any machine does the same work."""
    import torch

    from paceline.train import fitting, main, progress, vocabulary, writing

    clock = SimpleNamespace(monotonic=count().__next__)
    with pytest.MonkeyPatch.context() as patch:
        for module in (main, progress, writing):
            patch.setattr(module, "time", clock)
        patch.setattr(torch.cuda, "is_available", lambda: False)
        patch.setattr(vocabulary, "TRAINED_TOKENS", 250)
        patch.setattr(writing, "LONGEST_PASSAGE", 32)
        patch.setattr(writing, "LONGEST_ANSWER", 32)
        patch.setattr(writing, "LARGEST_CORPUS", 1 << 20)
        patch.setattr(fitting, "BATCH_SLOTS", {"cpu": 256})
        patch.setattr(fitting, "MOST_CURVE_POINTS", 2)
        yield
