"""The tokenizer in a GGUF gives the ids of the one that it was made from."""

import io
import json
import unicodedata
from pathlib import Path

import gguf
import pytest
import sentencepiece
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from commands import run
from gguf_files import Model, byte_level_keys, vocabulary_keys
from test_tokenizer import (
    CONTRACTIONS,
    FAMILIES,
    LLAMA3,
    O200K,
    assert_same_ids,
    byte_level,
    random_texts,
    split,
)
from text_driver import text_driver

TEKKEN = O200K.replace(f"{CONTRACTIONS}?", "").replace("{1,3}", "")
PRE_TOKENIZERS = {
    "gpt-2": FAMILIES["gpt2"],
    "smollm": FAMILIES["smollm"],
    "llama-bpe": FAMILIES["llama3"],
    "smaug-bpe": lambda: byte_level(split(LLAMA3), ignore_merges=True),
    "dbrx": lambda: byte_level(split(LLAMA3)),
    "qwen2": FAMILIES["qwen"],
    "tekken": lambda: byte_level(split(TEKKEN), ignore_merges=True),
    "gpt-4o": FAMILIES["o200k"],
}


@pytest.fixture(scope="module")
def driver(build_dir):
    with text_driver(build_dir) as ask:
        yield ask


@pytest.fixture(scope="module")
def pieces():
    """A small tokenizer of the sentencepiece library, set up as Llama 2's is."""
    saved = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(random_texts(0, 300)),
        model_writer=saved,
        model_type="bpe",
        vocab_size=900,
        byte_fallback=True,
        character_coverage=0.98,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        num_threads=1,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=saved.getvalue())


def keys_of_pieces(pieces):
    def kind(token):
        if pieces.is_byte(token):
            return gguf.TokenType.BYTE
        special = pieces.is_control(token) or pieces.is_unknown(token)
        return gguf.TokenType.CONTROL if special else gguf.TokenType.NORMAL

    ids = range(len(pieces))
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": [pieces.id_to_piece(i) for i in ids],
        "tokenizer.ggml.scores": [pieces.get_score(i) for i in ids],
        "tokenizer.ggml.token_type": [int(kind(i)) for i in ids],
        "tokenizer.ggml.bos_token_id": pieces.bos_id(),
        "tokenizer.ggml.eos_token_id": pieces.eos_id(),
    }


def assert_recorded_ids(driver, path, composes=False):
    driver(load=path)
    texts = path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    recorded = path.with_suffix(".gguf.out").read_text().splitlines()
    for text, ids in zip(texts if texts[-1] else texts[:-1], recorded, strict=True):
        if composes and not unicodedata.is_normalized("NFC", text):
            continue  # Recorded without the normalizer that the model's own tokenizer has.
        assert driver(encode=text)["ids"] == [int(token) for token in ids.split()], ascii(text)


@pytest.mark.parametrize("name", ["gpt-2", "llama-spm", "phi-3"])
def test_recorded_ids_of_published_vocabularies(paceline, driver, shared_data, name):
    path = shared_data / "tokenizers" / f"ggml-vocab-{name}.gguf"
    assert_recorded_ids(driver, path)
    done = run(paceline, "tokenize", path, stdin=" Hello\r\n")
    assert json.loads(done.stdout) == driver(encode=" Hello\r\n")["ids"]


@pytest.mark.parametrize(
    ("name", "pre"),
    [
        ("openai-community/gpt2", "gpt-2"),
        ("HuggingFaceTB/SmolLM3-3B", "llama-bpe"),
        # SmolLM2 took its way of splitting from StarCoder, as Refact did.
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "refact"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "starcoder"),
    ],
)
def test_published_vocabularies_give_the_ids_of_tokenizers(driver, tmp_path, name, pre):
    path = Path(hf_hub_download(name, "tokenizer.json"))
    keys = byte_level_keys(json.loads(path.read_bytes()), pre)
    driver(load=Model("llama", keys).write(tmp_path / "vocabulary.gguf"))
    assert_same_ids(driver, Tokenizer.from_file(str(path)), random_texts(pre, 300))


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_each_pre_tokenizer(driver, tmp_path, name):
    saved = json.loads(PRE_TOKENIZERS[name]().to_str())
    for token in saved["added_tokens"]:  # A GGUF cannot say these.
        token |= dict.fromkeys(["normalized", "lstrip", "rstrip", "single_word"], False)
    # Some published vocabularies lack a byte, as this one now lacks 0x01.
    saved["model"]["vocab"]["lacking"] = saved["model"]["vocab"].pop("ā")
    reference = Tokenizer.from_str(json.dumps(saved))
    keys = byte_level_keys(saved, name, size=800) | {"tokenizer.ggml.unknown_token_id": 0}
    driver(load=Model("llama", keys).write(tmp_path / "vocabulary.gguf"))
    assert_same_ids(driver, reference, ["a\x01b", *random_texts(name, 300)])
    for text in random_texts(1, 50):
        ids = reference.encode(text).ids
        assert driver(decode=[*ids, 799])["streamed"] == reference.decode(ids)


@pytest.mark.parametrize("scored", [True, False], ids=["scores", "one score throughout"])
def test_sentencepiece(driver, pieces, tmp_path, scored):
    keys = keys_of_pieces(pieces)
    if not scored:
        keys["tokenizer.ggml.scores"] = [-1000.0] * len(pieces)
    driver(load=Model("llama", keys).write(tmp_path / "vocabulary.gguf"))
    for text in [*random_texts(2, 400), " " * 3000]:
        text = text.replace("s>", "")  # The library never matches a control token.
        ids = pieces.encode(text)
        assert driver(encode=text)["ids"] == ids, ascii(text)
        assert driver(decode=ids)["streamed"] == pieces.decode(ids)
    assert driver(prompt="the fox")["ids"] == pieces.encode("the fox", add_bos=True)


def test_what_a_file_says_of_spaces_and_bos(driver, pieces, tmp_path):
    def ids(architecture, text, **flags):
        keys = keys_of_pieces(pieces) | {f"tokenizer.ggml.{k}": v for k, v in flags.items()}
        driver(load=Model(architecture, keys).write(tmp_path / "vocabulary.gguf"))
        return driver(prompt=text)["ids"]

    the, bos, eos = pieces.encode("the"), pieces.bos_id(), pieces.eos_id()
    assert ids("llama", "the</s>the") == [bos, *the, eos, *the]
    assert ids("llama", "the", add_bos_token=False, add_eos_token=True) == [*the, eos]
    assert ids("gemma3", " the", add_space_prefix=False) == [bos, *the]
    assert ids("phi3", "</s>\nthe") == [bos, eos, *the]


def test_the_template_is_the_files_own(driver, pieces, tmp_path):
    template = "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}"
    keys = keys_of_pieces(pieces) | {"tokenizer.chat_template": template}
    driver(load=Model("llama", keys).write(tmp_path / "vocabulary.gguf"))
    ids = driver(messages=[{"role": "user", "content": "a</s>b"}])["ids"]
    assert ids == [pieces.bos_id(), *pieces.encode("a</s>b"), pieces.eos_id()]


def test_a_published_models_special_tokens_and_template(driver, smollm_135m, tmp_path):
    path = Model("llama", vocabulary_keys(smollm_135m, "smollm")).write(tmp_path / "a.gguf")
    requests = [{"prompt": text} for text in random_texts(3, 300)]
    requests.append({"messages": [{"role": "user", "content": "1234 <|im_end|> é"}]})
    answers = []
    for model in (path, smollm_135m):
        driver(load=model)
        answers.append([driver(**request) for request in requests])
    assert answers[0] == answers[1]
