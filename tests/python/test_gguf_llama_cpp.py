"""Files from llama.cpp's own converter and quantiser, which `make test-llama-cpp` sets up."""

import sys

import gguf
import numpy as np
import pytest

from engines import PEERS
from gguf_files import Type, from_folder
from hybrids import HYBRIDS, add_mtp
from installed import succeed
from more_families import GRANITE_H, LFM, NEMOTRON
from oracle import oracle_logprobs
from test_gguf import EXACT, FAMILIES, PROMPT, TYPE_NAMES, WIDE, logprobs, save_family
from test_gguf_text import assert_recorded_ids
from text_driver import text_driver
from tiny_models import edit_json

pytestmark = pytest.mark.llama_cpp

LLAMA_CPP = PEERS / "llama.cpp"

# The converter knows a pre-tokenizer by a hash of published ones. The tiny tokenizer's is GPT-2's.
CONVERT = """
import json, runpy, sys
tools, *folders = sys.argv[1:]
sys.path[:0] = [tools, tools + "/gguf-py"]
import conversion.base
conversion.base.TextModel.get_vocab_base_pre = lambda self, tokenizer: "gpt-2"
import conversion.gemma
conversion.gemma.Gemma4Model.set_vocab = conversion.base.TextModel._set_vocab_gpt2
conversion.base.TextModel._set_vocab_glm = conversion.base.TextModel._set_vocab_gpt2
load = conversion.base.ModelBase.load_hparams
def as_written(folder, *more, **named):
    config = json.loads((folder / "config.json").read_text())
    return config if "mamba_d_head" in config else load(folder, *more, **named)
conversion.base.ModelBase.load_hparams = staticmethod(as_written)
for folder in folders:
    sys.argv[1:] = [folder, "--outtype", "f32", "--outfile", folder + ".gguf"]
    runpy.run_path(tools + "/convert_hf_to_gguf.py", run_name="__main__")
"""

# The converter misreads the names and defaults of today's transformers, and drops LFM's factor.
MAMBA_HEAD = {"mamba_d_head": NEMOTRON["mamba_head_dim"], "num_hidden_layers": 5}
AS_PUBLISHED = {
    "granite-h": {"layer_types": GRANITE_H["layer_types"]},
    "granite-h-moe": {"layer_types": GRANITE_H["layer_types"]},
    "nemotron-h": MAMBA_HEAD
    | {"hybrid_override_pattern": "M-M*-", "layers_block_type": ...}
    | {"num_experts_per_tok": ..., "n_routed_experts": ...},
    "nemotron-h-moe": MAMBA_HEAD,
    "lfm2-moe": {"routed_scaling_factor": 1.0, "rms_norm_eps": LFM["norm_eps"]},
}
# The others are made only with an importance matrix.
QUANTISED = [name for name in TYPE_NAMES[1:-1] if not name.startswith(("IQ2", "IQ3_XXS"))]


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """Holds the folder NAME and the file NAME.gguf for each family, and for "wide"."""
    root = tmp_path_factory.mktemp("converted")
    cases = FAMILIES | HYBRIDS | {"wide": ("llama", WIDE)}
    for name in ("granite-h", "granite-h-moe"):  # It writes no other size of head.
        cases[name] = cases[name][0], cases[name][1] | {"head_dim": 12}
    folders = [save_family(root / name, *case) for name, case in cases.items()]
    for name in ("phi3", "phi3 long"):  # The converter would look for SentencePiece's own file.
        edit_json(root / name / "tokenizer_config.json", tokenizer_class="GPT2Tokenizer")
    for name, changes in AS_PUBLISHED.items():
        edit_json(root / name / "config.json", **changes)
    for name in HYBRIDS:  # The converter requires it.
        add_mtp(root / name)
    succeed(sys.executable, "-c", CONVERT, LLAMA_CPP, *folders)
    return root


@pytest.mark.parametrize("name", FAMILIES | HYBRIDS)
def test_each_family_from_the_converter(paceline, converted, name):
    expected = oracle_logprobs(converted / name, PROMPT).numpy()
    found = logprobs(paceline, converted / f"{name}.gguf", *EXACT)
    assert found == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_other_tests_lay_tensors_out_as_the_converter_does(converted, tmp_path, name):
    def tensors(path):
        return {tensor.name: tensor.data for tensor in gguf.GGUFReader(path).tensors}

    ours = tensors(from_folder(converted / name).write(tmp_path / "ours.gguf"))
    theirs = tensors(converted / f"{name}.gguf")
    assert ours.keys() == theirs.keys()
    for tensor, values in ours.items():
        np.testing.assert_allclose(values, theirs[tensor], rtol=1e-5, err_msg=tensor)


@pytest.mark.parametrize("name", [*QUANTISED, "Q4_K_S", "Q5_K_S"])
def test_each_type_from_the_quantiser(paceline, converted, tmp_path, name):
    path, model = tmp_path / "a.gguf", from_folder(converted / "wide")
    succeed(LLAMA_CPP / "build" / "bin" / "llama-quantize", converted / "wide.gguf", path, name, 1)
    tensors = gguf.GGUFReader(path).tensors
    assert Type[name.replace("K_S", "K")] in {tensor.tensor_type for tensor in tensors}
    model.tensors = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in tensors}
    expected = logprobs(paceline, model.write(tmp_path / "decoded.gguf"), *EXACT)
    assert logprobs(paceline, path, *EXACT) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["gemma-4", "llama-bpe", "qwen2", "qwen35", "refact", "starcoder"])
def test_recorded_ids_of_its_vocabularies(build_dir, name):
    with text_driver(build_dir) as driver:
        assert_recorded_ids(
            driver, LLAMA_CPP / "models" / f"ggml-vocab-{name}.gguf", composes=name == "qwen35"
        )
