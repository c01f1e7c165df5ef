"""Token ids and decoded text must equal those of the tokenizers library."""

import json
import random
import shutil
import struct
import unicodedata

import pytest
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    processors,
    trainers,
)
from tokenizers import pre_tokenizers as pre

from commands import run_batch
from text_driver import RefusedError, text_driver

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LEAD, SIGNS = r"[^\r\n\p{L}\p{N}]?", r" ?[^\s\p{L}\p{N}]+"
LLAMA3 = rf"{CONTRACTIONS}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SIGNS}[\r\n]*|{SPACES}"
QWEN = LLAMA3.replace("{1,3}", "")
O200K = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?"
    rf"|\p{{N}}{{1,3}}|{SIGNS}[\r\n/]*|{SPACES}"
)

ADDED = [
    *(AddedToken(text, special=True, normalized=False) for text in ("<s>", "</s>", "<|a|>")),
    AddedToken("<|a|>b", normalized=False),
    AddedToken("<|left|>", special=True, normalized=False, lstrip=True),
    AddedToken("<|right|>", special=True, normalized=False, rstrip=True),
    AddedToken("[both]", normalized=True, lstrip=True, rstrip=True),
    AddedToken("<|late|>", special=True, normalized=True),
    AddedToken("alone", single_word=True, normalized=False),
    AddedToken("glued", normalized=True),
]
WORDS = """
    the quick Brown FOX it's WE'LL they'Re 'ſ 1 23 4567 3.14 ٣٤ ² Ⅷ ⓧ ... ?! (x) $+ _ / <| |>
    é e\u0301 a\u0323\u0307 a\u0307\u0323 \u0338 Å \u212b ﬁ ＜s＞ İ ß Σ ǅ
    中文 。 、 ー かな 한글 \u1100\u1161\u11a8 가\u11a7 नमस्ते สวัสดี Привет 😀 👩\u200d👧 ▁ Ġ
"""
FRAGMENTS = [
    *(token.content for token in ADDED),
    *WORDS.split(),
    *" \t\n\r\x0b\x0c\x1c\x00\x7f\x85\xa0\xad\u180e\u2003\u200b\u2028\u3000\ufeff\ufffd",
    *[" "] * 20,
    *["  ", "   ", "\n\n", "\r\n", " \n "] * 2,
]


def old_character(rng):
    """Later characters are left out, because each library has its own version of Unicode."""
    while True:
        character = chr(rng.randrange(rng.choice([0x80, 0x800, 0x3400, 0x20000])))
        category = unicodedata.ucd_3_2_0.category(character)
        if category not in ("Cn", "Cs") and category == unicodedata.category(character):
            return character


def random_texts(seed, count):
    rng = random.Random(seed)

    def piece():
        return rng.choice(FRAGMENTS) if rng.random() < 0.85 else old_character(rng)

    return ["".join(piece() for _ in range(rng.randrange(25))) for _ in range(count)]


def train(normalizer, pre_tokenizer, decoder, alphabet=(), byte_tokens=False, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=["<unk>"],
        initial_alphabet=list(alphabet),
        limit_alphabet=300,
        show_progress=False,
    )
    tokenizer.train_from_iterator(random_texts(0, 300), trainer)
    if byte_tokens:
        saved = json.loads(tokenizer.to_str())
        vocab = saved["model"]["vocab"]
        vocab.update({f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)})
        tokenizer = Tokenizer.from_str(json.dumps(saved))
    tokenizer.decoder = decoder
    tokenizer.add_tokens(ADDED)
    frame = processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
    )
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), frame])
    return tokenizer


def byte_level(*steps, normalizer=None, prefix=False, regex=False, **options):
    last = pre.ByteLevel(add_prefix_space=prefix, use_regex=regex)
    alphabet = pre.ByteLevel.alphabet()
    return train(
        normalizer, pre.Sequence([*steps, last]), decoders.ByteLevel(), alphabet, **options
    )


def sentencepiece(normalizer=None, pre_tokenizer=None, strip=1, fallback=True, fuse=True):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    decoder = decoders.Sequence([*steps, decoders.Strip(" ", strip, 0)])
    options = {"unk_token": "<unk>", "fuse_unk": fuse, "byte_fallback": fallback}
    return train(normalizer, pre_tokenizer, decoder, byte_tokens=fallback, **options)


def split(pattern, behavior="isolated", invert=False):
    return pre.Split(Regex(pattern), behavior, invert)


TO_METASPACE = normalizers.Replace(" ", "▁")
FAMILIES = {
    "gpt2": lambda: byte_level(regex=True),
    "smollm": lambda: byte_level(pre.Digits(individual_digits=True), regex=True),
    "llama3": lambda: byte_level(split(LLAMA3), ignore_merges=True),
    "qwen": lambda: byte_level(split(QWEN), normalizer=normalizers.NFC()),
    "o200k": lambda: byte_level(split(O200K)),
    "llama2": lambda: sentencepiece(normalizers.Sequence([normalizers.Prepend("▁"), TO_METASPACE])),
    "mistral": lambda: sentencepiece(None, pre.Metaspace(prepend_scheme="first", split=False)),
    "gemma": lambda: sentencepiece(TO_METASPACE, pre.Split(" ", "merged_with_previous"), strip=0),
}
BEHAVIORS = ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]
VARIANTS = {
    "prefix space": lambda: byte_level(pre.Digits(), prefix=True, regex=True),
    "punctuation": lambda: byte_level(pre.Punctuation("contiguous"), pre.WhitespaceSplit()),
    "scripts": lambda: byte_level(split(r"\p{Han}+|[\p{Hiragana}\u30a0-\u30ff]+|\P{Latin}\d")),
    "nested class": lambda: byte_level(split(r" ?[^(\s|[.,!?…。，、])]+")),
    "anchors": lambda: byte_level(split(r"\s+$|^\w\w|\v")),
    "empty matches": lambda: byte_level(split(r"(?=\d)|\s*")),
    "metaspace always": lambda: sentencepiece(None, pre.Metaspace(prepend_scheme="always")),
    "metaspace never": lambda: sentencepiece(None, pre.Metaspace(prepend_scheme="never")),
    "unknown fused": lambda: sentencepiece(TO_METASPACE, fallback=False),
    "unknown apart": lambda: sentencepiece(TO_METASPACE, fallback=False, fuse=False),
    **{
        f"{behavior} {invert=}": lambda b=behavior, i=invert: byte_level(split(r"[\se]", b, i))
        for behavior in BEHAVIORS
        for invert in (False, True)
    },
    **{
        name: lambda n=name: byte_level(normalizer=getattr(normalizers, n)(), regex=True)
        for name in ("NFD", "NFKC", "NFKD", "Lowercase", "Strip")
    },
    "bert": lambda: byte_level(pre.BertPreTokenizer(), normalizer=normalizers.BertNormalizer()),
    "bert cased": lambda: byte_level(normalizer=normalizers.BertNormalizer(lowercase=False)),
    "regex replace": lambda: byte_level(normalizer=normalizers.Replace(Regex(r" {2,}"), " ")),
}


@pytest.fixture(scope="module")
def driver(build_dir):
    with text_driver(build_dir) as ask:
        yield ask


@pytest.fixture
def load(driver, tmp_path):
    """Gives a tokenizer, or its JSON, to both sides, and returns the library's."""

    def load_both(tokenizer):
        text = json.dumps(tokenizer) if isinstance(tokenizer, dict) else tokenizer.to_str()
        (tmp_path / "tokenizer.json").write_text(text, encoding="utf-8")
        driver(load=tmp_path)
        return Tokenizer.from_str(text)

    return load_both


def assert_same_ids(driver, reference, texts):
    for text in texts:
        expected = reference.encode(text, add_special_tokens=False).ids
        assert driver(encode=text)["ids"] == expected, ascii(text[:200])


@pytest.mark.parametrize("name", [*FAMILIES, *VARIANTS])
def test_ids_of_random_text(driver, load, name):
    reference = load((FAMILIES | VARIANTS)[name]())
    near_added = ["", "a</s> b", "a</s>b", "ungluedly", "alone alones _alone", "a <|right|> \n b"]
    assert_same_ids(driver, reference, near_added + random_texts(name, 400))


@pytest.mark.parametrize("name", FAMILIES)
def test_decoding_streamed_and_whole(driver, load, name):
    reference = load(FAMILIES[name]())
    for text in random_texts(1, 200):
        # The library spells a normalized special token with its space, and then does not skip it.
        text = text.replace("<|late|>", "")
        ids = reference.encode(text).ids
        assert driver(decode=ids) == {
            "streamed": reference.decode(ids),
            "whole": reference.decode(ids, skip_special_tokens=False),
        }


def test_an_added_token_keeps_the_space_that_a_normalizer_gave_it(driver, load):
    reference = load(FAMILIES["llama2"]())
    ids = reference.encode("the glued").ids
    assert driver(decode=ids)["streamed"] == reference.decode(ids)


def test_decoding_of_any_bytes(driver, load):
    reference, rng = load(FAMILIES["gpt2"]()), random.Random(2)
    for _ in range(500):
        ids = [rng.randrange(reference.get_vocab_size()) for _ in range(12)]
        assert driver(decode=ids)["streamed"] == reference.decode(ids)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_raw_prompt_gets_one_bos(driver, load, name):
    reference = load(FAMILIES[name]())
    assert driver(prompt="the fox")["ids"] == reference.encode("the fox").ids
    assert driver(prompt="<s>the fox")["ids"] == reference.encode("<s>the fox").ids[1:]


@pytest.mark.parametrize("name", ["qwen", "o200k", "llama2"])
def test_long_runs(driver, load, name):
    units = ["x", "\n", " ", "\u0323\u0307"]
    texts = [unit * (200_000 // len(unit.encode())) + "a" for unit in units]
    assert_same_ids(driver, load(FAMILIES[name]()), texts)


def test_older_spellings_of_the_file(driver, load):
    saved = json.loads(FAMILIES["mistral"]().to_str())
    saved["model"]["merges"] = [" ".join(pair) for pair in saved["model"]["merges"]]
    saved["model"]["vocab"] = dict(sorted(saved["model"]["vocab"].items()))
    del saved["model"]["type"]
    saved["pre_tokenizer"] = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
    assert_same_ids(driver, load(saved), random_texts(3, 100))


@pytest.mark.parametrize("name", FAMILIES)
def test_special_tokens_in_a_message_stay_text(driver, load, tmp_path, name):
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}")
    reference = load(FAMILIES[name]())
    special = {i for i, token in reference.get_added_tokens_decoder().items() if token.special}
    for text in random_texts(4, 200):
        messages = [{"role": "user", "content": text}]
        assert not special & set(driver(messages=messages)["ids"])
        assert driver(messages=messages, parse_special_tokens=True) == driver(encode=text)
        reference.encode_special_tokens = True
        expected = reference.encode(text, add_special_tokens=False).ids
        if not special & set(expected):
            assert driver(messages=messages)["ids"] == expected


def test_a_published_tokenizer(driver, smollm_135m):
    driver(load=smollm_135m)
    reference = Tokenizer.from_file(str(smollm_135m / "tokenizer.json"))
    texts = [text.replace("<s>", "<|im_end|>") for text in random_texts(5, 1000)]
    assert_same_ids(driver, reference, [*texts, "x" * 200_000, "\n" * 200_000])


@pytest.mark.parametrize(
    ("part", "value", "named"),
    [
        ("model", {"type": "WordLevel", "vocab": {"a": 0}}, "WordLevel"),
        ("model", {"type": "Unigram", "vocab": [["a", 0.0]]}, "Unigram"),
        ("model", {"type": "Unigram", "vocab": [["a", 0.0]], "unk_id": 1}, "unk_id"),
        ("model", {"type": "Unigram", "vocab": [["a"], [0.0]], "unk_id": 0}, "a token and a score"),
        ("model", {"type": "WordPiece", "vocab": {"a": 0}}, "WordPiece"),
        ("model", {"vocab": {"a": 0}, "merges": [], "dropout": 0.5}, "dropout"),
        ("model", {"vocab": {"a": 0}, "merges": [], "end_of_word_suffix": "</w>"}, "end_of_word"),
        ("model", {"vocab": {"a": 0}, "merges": ["a b"]}, "merge 0 needs the token 'b'"),
        ("model", {"vocab": {"a": 0}, "merges": [["a"]]}, "merge 0 must be a pair"),
        ("model", {"vocab": {"a": 0, "b": 0}, "merges": []}, "two tokens have the id 0"),
        ("model", {"vocab": {"a": 2**32 + 1}, "merges": []}, "the id of the token 'a'"),
        ("added_tokens", [{"id": -1, "content": "x"}], "id must be a whole number"),
        ("normalizer", {"type": "Precompiled"}, "Precompiled"),
        ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "CAAAAAAAAAA="}, "damaged"),
        ("pre_tokenizer", {"type": "UnicodeScripts"}, "UnicodeScripts"),
        ("pre_tokenizer", {"type": "Split", "pattern": {"Regex": "("}}, "does not compile"),
        ("pre_tokenizer", {"type": "Split", "pattern": {"Regex": "[a&&b]"}}, "set operations"),
        ("post_processor", {"type": "RobertaProcessing"}, "RobertaProcessing"),
        ("decoder", {"type": "CTC"}, "CTC"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(load, part, value, named):
    with pytest.raises(RefusedError, match=f"tokenizer.json.*{named}"):
        load({"model": {"vocab": {"a": 0}, "merges": []}, part: value})


def read_gguf_tokenizer(path):
    """The `tokenizer.ggml.*` entries of a GGUF file's metadata."""
    with path.open("rb") as file:

        def read(kind):
            if kind == 8:
                return file.read(read(10)).decode()
            if kind == 9:
                item = read(4)
                return [read(item) for _ in range(read(10))]
            code = "<" + "BbHhIif?..Qqd"[kind]
            return struct.unpack(code, file.read(struct.calcsize(code)))[0]

        file.seek(16)
        entries = ((read(8), read(read(4))) for _ in range(read(10)))
        return {key.removeprefix("tokenizer.ggml."): value for key, value in entries}


def tokenizer_from_gguf(path):
    gguf = read_gguf_tokenizer(path)
    vocab = {token: i for i, token in enumerate(gguf["tokens"])}
    if gguf["model"] == "gpt2":
        tokenizer = Tokenizer(models.BPE(vocab, [tuple(m.split(" ")) for m in gguf["merges"]]))
        tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False)
        return tokenizer
    by_score = sorted(vocab, key=lambda token: -gguf["scores"][vocab[token]])
    halves = ((token[:cut], token[cut:]) for token in by_score for cut in range(1, len(token)))
    merges = [(left, right) for left, right in halves if left in vocab and right in vocab]
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), TO_METASPACE])
    return tokenizer


@pytest.mark.parametrize("name", ["gpt-2", "llama-spm", "phi-3"])
def test_recorded_ids_of_published_vocabularies(driver, load, shared_data, name):
    path = shared_data / "tokenizers" / f"ggml-vocab-{name}.gguf"
    reference = load(tokenizer_from_gguf(path))
    texts = path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    recorded = path.with_suffix(".gguf.out").read_text().splitlines()
    for text, ids in zip(texts[:-1], recorded, strict=True):
        assert driver(encode=text)["ids"] == [int(token) for token in ids.split()], ascii(text)
    assert_same_ids(driver, reference, random_texts(6, 300))


def test_a_completion_keeps_its_first_space_and_a_reply_drops_it(paceline, tiny_llama, tmp_path):
    model = shutil.copytree(tiny_llama, tmp_path / "model")
    tokenizer = Tokenizer(models.BPE({"▁": 0, "a": 1, "b": 2, "▁a": 3}, [("▁", "a")]))
    tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first")
    tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
    tokenizer.save(str(model / "tokenizer.json"))
    (model / "tokenizer_config.json").write_text("{}")
    (model / "chat_template.jinja").write_text("{{ messages[0].content }}")

    forced = {"max_tokens": 2, "temperature": 0, "logit_bias": {"3": 100}}
    chat = {"messages": [{"role": "user", "content": "a"}]}
    completion, reply = run_batch(paceline, model, [{"prompt": "a"} | forced, chat | forced]).lines
    assert completion["choices"][0]["text"] == " a a"
    assert reply["choices"][0]["message"]["content"] == "a a"
