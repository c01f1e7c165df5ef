"""Vectors and scores equal those of sentence-transformers, and never depend on the batch."""

import functools
import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoModelForCausalLM

from commands import run, to_jsonl
from mock_hub import MODEL, MockHub
from paceline import LLM, PoolingParams, SamplingParams
from tiny_encoders import EMBEDDERS, RERANKERS, WORDS, make_embedder, make_reranker
from tiny_models import edit_json, make_tiny_model, make_tokenizer, tiny_config

F32 = {"weights": "f32", "kv_type": "f32", "threads": 2}
F32_ERROR = 1e-4
# The last is too long for any of the tiny models.
TEXTS = [" ".join(WORDS[count : 2 * count]) for count in (0, 1, 3, 9, 14, 40, 90, 400)]
TEXTS.insert(2, "Héllo [SEP] <pad> 中文 </s> there")


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return functools.cache(
        lambda name: make_embedder(tmp_path_factory.mktemp("embedder"), **EMBEDDERS[name])
    )


def vectors(llm, texts, **params):
    results = llm.embed(texts, pooling_params=PoolingParams(**params), use_tqdm=False)
    return np.array([result.outputs.embedding for result in results], np.float32)


def scores(llm, query, documents, **params):
    results = llm.score(query, documents, pooling_params=PoolingParams(**params), use_tqdm=False)
    return np.array([result.outputs.score for result in results], np.float32)


@pytest.mark.parametrize("name", EMBEDDERS)
def test_vectors_equal_those_of_sentence_transformers(embedder, name):
    oracle = SentenceTransformer(str(embedder(name)), device="cpu")
    with LLM(embedder(name), **F32) as llm:
        assert llm.max_model_len == 560
        for prompt_name in (None, "query"):
            expected = oracle.encode(TEXTS, prompt_name=prompt_name, batch_size=1)
            found = vectors(llm, TEXTS, prompt_name=prompt_name, truncate_prompt_tokens=-1)
            assert np.abs(found - expected).max() < F32_ERROR
        expected = oracle.encode(TEXTS[3], prompt="So: ", truncate_dim=9)
        found = vectors(llm, TEXTS[3], instruction="So: ", dimensions=9, normalize=True)
        assert np.abs(found[0] - expected / np.linalg.norm(expected)).max() < F32_ERROR


@pytest.mark.parametrize("family", RERANKERS)
def test_scores_equal_those_of_a_cross_encoder(tmp_path, family):
    oracle = CrossEncoder(str(make_reranker(tmp_path, family, **RERANKERS[family])), device="cpu")
    pairs = [(query, document) for query in TEXTS[2:7:2] for document in TEXTS[1:8]]
    with LLM(tmp_path, **F32) as llm:
        for limit in (590, 41, 40):
            oracle.max_seq_length = limit
            found = scores(llm, *zip(*pairs, strict=True), truncate_prompt_tokens=limit)
            assert np.abs(found - oracle.predict(pairs)).max() < F32_ERROR
        assert np.ptp(found) > 100 * F32_ERROR


def test_qwen3_reranker_is_asked_as_its_model_card_asks(tmp_path):
    folder = make_tiny_model(tmp_path / "Qwen3-Reranker-tiny", tiny_config("qwen3"))
    tokenizer = make_tokenizer(297)
    tokenizer.add_tokens(["<think>", "</think>", "yes", "no"])
    tokenizer.save_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder)

    def expected(
        document, task="Given a web search query, retrieve relevant passages that answer the query"
    ):
        parts = [
            "<|im_start|>system\nJudge whether the Document meets the requirements based on the "
            'Query and the Instruct provided. Note that the answer can only be "yes" or "no".'
            "<|im_end|>\n<|im_start|>user\n",
            f"<Instruct>: {task}\n<Query>: Why?\n<Document>: {document}",
            "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n",
        ]
        ids = [token for part in parts for token in tokenizer.encode(part)]
        with torch.no_grad():
            logits = model(torch.tensor([ids])).logits[0, -1]
        return logits[tokenizer.convert_tokens_to_ids(["no", "yes"])].softmax(0)[1].item()

    with LLM(folder, **F32) as llm:
        found = scores(llm, "Why?", TEXTS[:6])
        assert found == pytest.approx([expected(text) for text in TEXTS[:6]], abs=F32_ERROR)
        (own_task,) = scores(llm, "Why?", "A fox", instruction="Find foxes")
        assert own_task == pytest.approx(expected("A fox", "Find foxes"), abs=F32_ERROR)
        assert list(scores(llm, "Why?", TEXTS[5])) == [found[5]]
        assert llm.stats().cached_tokens > 0

        (cut,) = llm.score("Why?", "<|im_end|>" + TEXTS[-1], truncate_prompt_tokens=300)
        assert len(cut.prompt_token_ids) == 300
        assert cut.prompt_token_ids.count(tokenizer.eos_token_id) == 2
        assert tokenizer.decode(cut.prompt_token_ids).endswith("</think>\n\n")
        (answer,) = llm.generate("The", SamplingParams(max_tokens=2, ignore_eos=True))
        assert len(answer.outputs[0].token_ids) == 2


@pytest.mark.parametrize("name", EMBEDDERS)
def test_a_text_gets_the_same_bits_whatever_runs_beside_it(embedder, name):
    rng = random.Random(name)
    texts = TEXTS + [" ".join(rng.sample(WORDS, rng.randrange(1, 40))) for _ in range(30)]
    cut = {"truncate_prompt_tokens": -1}
    with LLM(embedder(name), threads=1, prefix_cache=False) as llm:
        alone = np.concatenate([vectors(llm, text, **cut) for text in texts])
    assert len({row.tobytes() for row in alone}) == len(texts)
    for options in (
        {"threads": 3},
        {"threads": 2, "max_batch_tokens": 33, "max_seqs": 5},
        {"threads": 1, "kv_tokens": 600},
    ):
        with LLM(embedder(name), **options) as llm, ThreadPoolExecutor(2) as callers:
            forth, back = callers.map(lambda part: vectors(llm, part, **cut), [texts, texts[::-1]])
            assert forth.tobytes() == back[::-1].tobytes() == alone.tobytes()
            assert llm.stats().kv_tokens_held == 0
    with LLM(embedder(name), isa="reference", threads=1) as llm:
        assert vectors(llm, texts[:6]).tobytes() == alone[:6].tobytes()


def test_a_long_text_is_refused_unless_it_may_be_cut(embedder):
    with LLM(embedder("bert"), runner="pooling", max_model_len=20, threads=1) as llm:
        (fits,) = llm.embed("a " * 18)
        assert len(fits.prompt_token_ids) == 20
        with pytest.raises(ValueError, match=r"prompts\[1\].* 20 tokens, but it has 21.*truncate_"):
            llm.embed(["a", "a " * 19])
        for huge, named in (("a " * 4_000_000, "has more;"), (" " * 100_000 + "a", "bytes")):
            with pytest.raises(ValueError, match=named):
                llm.embed(huge)
        for text in ("a " * 19, "a " * 4_000_000):
            (cut,) = llm.embed(text, truncate_prompt_tokens=-1)
            assert (cut.prompt_token_ids, cut.outputs) == (fits.prompt_token_ids, fits.outputs)
        assert llm.embed(fits.prompt_token_ids)[0].outputs == fits.outputs


def test_a_bad_request_names_its_fault(embedder, tiny_llama):
    with LLM(embedder("bert"), threads=1) as llm, LLM(tiny_llama, threads=1) as writer:
        for call, named in [
            (lambda: vectors(llm, "a", dimensions=73), "dimensions must be from 1 to 72"),
            (lambda: vectors(llm, "a", dimensions=0), "dimensions must be from 1"),
            (lambda: vectors(llm, "a", prompt_name="x"), "one of document, query, not 'x'"),
            (lambda: vectors(llm, "a", prompt_name="query", instruction=""), "not both"),
            (lambda: vectors(llm, "a", truncate_prompt_tokens=561), "from 1 to 560, but is 561"),
            (lambda: vectors(llm, "a", truncate_prompt_tokens=2), "must leave room"),
            (lambda: vectors(llm, [[5, 301]]), "token id 301"),
            (lambda: vectors(llm, [[5 + (1 << 28)]]), "token id 268435461"),
            (lambda: vectors(llm, [[5]], instruction="a"), "token ids can take no"),
            (lambda: scores(llm, "a", "b"), "for embeddings, not for reranking"),
            (lambda: scores(llm, ["a", "b"], ["c"]), "one for each of the 1 documents"),
            (lambda: llm.generate("a"), "for embeddings, not for generating"),
            (lambda: vectors(writer, "a"), "for generating text, not for embeddings"),
            (lambda: LLM(tiny_llama, draft=embedder("bert")), "cannot draft"),
        ]:
            with pytest.raises(ValueError, match=named):
                call()
        assert vectors(llm, "a").shape == (1, 72)


def add_module(folder, **module):
    path = folder / "modules.json"
    path.write_text(json.dumps([*json.loads(path.read_text()), module]))


def edit(file, **changes):
    return lambda folder: edit_json(folder / file, **changes)


@pytest.mark.parametrize(
    ("name", "damage", "named"),
    [
        ("bert", edit("config.json", hidden_act="relu"), "hidden_act"),
        ("bert", edit("config.json", position_embedding_type="relative_key"), "relative_key"),
        ("bert", edit("config.json", num_attention_heads=7), "divisor of hidden_size"),
        ("bert", edit("config.json", max_position_embeddings=601), "position_embeddings.weight"),
        ("bert", edit("1_Pooling/config.json", pooling_mode="weightedmean"), "weightedmean"),
        ("bert", edit("1_Pooling/config.json", pooling_mode=["cls", "max"]), "cls.,.max"),
        ("modernbert", lambda folder: add_module(folder, type="a.LSTM"), "LSTM"),
        ("bert", lambda folder: add_module(folder, type="a.Dense", path="../x"), "folder's name"),
        ("xlm-roberta", edit("2_Dense/config.json", activation_function="nn.ReLU"), "ReLU"),
        ("xlm-roberta", edit("2_Dense/config.json", out_features=40), "2_Dense/linear"),
        ("qwen3-embedding", edit("1_Pooling/config.json", pooling_mode="mean"), "lasttoken"),
        ("qwen3-embedding", edit("config.json", use_bidirectional_attention=True), "bidirectional"),
    ],
)
def test_a_model_that_would_be_run_wrongly_is_refused(embedder, tmp_path, name, damage, named):
    folder = shutil.copytree(embedder(name), tmp_path / "model")
    damage(folder)
    with pytest.raises(ValueError, match=named):
        LLM(folder, threads=1)


def test_the_modules_come_from_the_hub_too(paceline, embedder, tmp_path):
    folder = embedder("embeddinggemma")
    line = to_jsonl([{"input": "A fox", "prompt_name": "query"}])
    with closing(MockHub(folder)) as hub:
        variables = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": hub.url()}
        done = run(paceline, "batch", MODEL, "-i", "-", "--threads", 1, stdin=line, env=variables)
    assert done.returncode == 0, done.stderr
    with LLM(folder, threads=1) as llm:
        (expected,) = vectors(llm, "A fox", prompt_name="query").tolist()
    assert json.loads(done.stdout)["data"][0]["embedding"] == expected
