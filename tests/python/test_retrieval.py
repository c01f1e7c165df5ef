"""Published embedders and rerankers, at the default precision, through every way in."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import CrossEncoder, SentenceTransformer
from tokenizers import Tokenizer

from commands import from_jsonl, run, run_batch, to_jsonl
from paceline import LLM
from served import client_of, wait_until, wait_until_idle
from server_process import ServerProcess
from test_tokenizer import assert_same_ids, random_texts
from text_driver import text_driver
from tiny_encoders import WORDS

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MANUAL = (Path(__file__).resolve().parents[2] / "docs" / "embeddings.md").read_text()
LEAST_COSINE = 0.999
SCORE_ERROR = 0.2  # A hundredth of the scores' range.

QUERY = "What is the capital of France?"
DOCUMENTS = [
    "Bread is made of flour and water.",
    "Paris is the capital of France.",
    "France lies in the west of Europe.",
]
FOREIGN = [
    "Où est la gare ?",
    "Москва — столица России.",
    "東京は日本の首都です。",
    "ｆｕｌｌ ﬁ ① 😀",
    "",
]


def mixed_texts(count):
    rng = random.Random(0)
    spans = ((rng.randrange(400), int(400 ** rng.random())) for _ in range(count))
    return [" ".join(WORDS[first : first + length]) for first, length in spans]


def oracle_of(kind, name):
    return kind(name, device="cpu", model_kwargs={"dtype": torch.float32})


@pytest.fixture(scope="module")
def server(paceline, smollm_135m):
    """As the manual starts it. The fixture has fetched the chat model."""
    models = re.search(r"^    paceline serve (.*)", MANUAL, re.MULTILINE)[1].split()
    assert models[1:] == [EMBEDDER, RERANKER]
    with ServerProcess(paceline, *models, "--threads", 2) as server:
        yield server


def test_the_manuals_example_retrieves_reranks_and_answers(server, capsys):
    example = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
    variables = {}
    exec(example.replace("http://127.0.0.1:8000", server.url), variables)
    assert variables["best"] == variables["nearest"][0] == variables["notes"][1]
    assert "Maria" in capsys.readouterr().out


@pytest.mark.parametrize("name", [EMBEDDER, MULTILINGUAL])
def test_ids_equal_those_of_tokenizers(build_dir, name):
    path = Path(hf_hub_download(name, "tokenizer.json"))
    reference = Tokenizer.from_file(str(path))
    reference.no_padding()
    reference.no_truncation()
    texts = [*random_texts(name, 1500), *FOREIGN, " ".join(WORDS), "x" * 100, "x" * 101]
    with text_driver(build_dir) as driver:
        driver(load=path.parent)
        assert_same_ids(driver, reference, [*texts, "a [MASK] <mask> b", "中" * 20_000])
        ids = reference.encode("the unaffable fox").ids
        assert driver(prompt="the unaffable fox")["ids"] == ids
        assert driver(decode=ids)["streamed"] == reference.decode(ids)


@pytest.mark.parametrize(
    "name",
    [
        EMBEDDER,
        *(
            pytest.param(name, marks=pytest.mark.published)
            for name in (
                MULTILINGUAL,
                "intfloat/e5-small-v2",
                "FacebookAI/xlm-roberta-base",
                "ibm-granite/granite-embedding-small-english-r2",
            )
        ),
    ],
)
def test_vectors_are_close_to_those_of_sentence_transformers(name):
    texts = [*mixed_texts(12), *FOREIGN, *WORDS[:11], "that"]
    expected = oracle_of(SentenceTransformer, name).encode(texts, batch_size=2)
    with LLM(name, threads=2) as llm:
        results = llm.embed(texts, truncate_prompt_tokens=-1, use_tqdm=False)
    found = np.array([result.outputs.embedding for result in results])
    lengths = np.linalg.norm(found, axis=1), np.linalg.norm(expected, axis=1)
    cosines = (found * expected).sum(axis=1) / (lengths[0] * lengths[1])
    print(f"{name}: least cosine {cosines.min():.5f}, mean {cosines.mean():.5f}")
    assert cosines.min() >= LEAST_COSINE
    assert lengths[0] == pytest.approx(lengths[1], rel=0.02)


def test_scores_are_close_to_those_of_a_cross_encoder(server):
    documents = DOCUMENTS + mixed_texts(6)
    expected = oracle_of(CrossEncoder, RERANKER).predict([(QUERY, text) for text in documents])
    body = {"query": QUERY, "documents": documents}
    results = server.json("/v1/rerank", body)["results"]
    found = [result["relevance_score"] for result in results]
    assert found == sorted(found, reverse=True)
    assert found == pytest.approx(expected[[one["index"] for one in results]], abs=SCORE_ERROR)
    assert results[0]["document"] == {"text": DOCUMENTS[1]}

    body = body | {"documents": [{"text": text} for text in documents], "return_documents": False}
    assert server.json("/rerank", body | {"top_n": 2})["results"] == [
        {"index": one["index"], "relevance_score": one["relevance_score"]} for one in results[:2]
    ]


def test_every_way_in_gives_the_same_bits(paceline, server):
    embeddings = client_of(server).embeddings
    packed = embeddings.create(model=EMBEDDER, input=DOCUMENTS)  # The client asks for base64.
    expected = [one.embedding for one in packed.data]
    plain = embeddings.create(model=EMBEDDER, input=DOCUMENTS, encoding_format="float")
    assert [(one.index, one.embedding) for one in plain.data] == list(enumerate(expected))

    with LLM(EMBEDDER, threads=1) as llm:
        results = llm.embed(DOCUMENTS)
    assert [result.outputs.embedding for result in results] == expected
    ids = [result.prompt_token_ids for result in results]
    assert packed.usage.prompt_tokens == packed.usage.total_tokens == sum(map(len, ids))
    assert [one.embedding for one in embeddings.create(model=EMBEDDER, input=ids).data] == expected

    lines = [
        {"id": 7, "input": DOCUMENTS[1]},
        {"custom_id": "a", "method": "POST", "url": "/v1/embeddings", "body": {"input": DOCUMENTS}},
    ]
    bare, wrapped = run_batch(paceline, EMBEDDER, lines, "--threads", 1).lines
    assert (bare["id"], bare["data"][0]["embedding"]) == (7, expected[1])
    assert [one["embedding"] for one in wrapped["response"]["body"]["data"]] == expected

    short = embeddings.create(model=EMBEDDER, input=DOCUMENTS[0], dimensions=8).data[0].embedding
    assert short == pytest.approx(expected[0][:8] / np.linalg.norm(expected[0][:8]), abs=1e-6)


def test_a_batch_of_reranks_survives_a_bad_line_and_resumes(paceline, server, tmp_path):
    good = {"query": QUERY, "documents": DOCUMENTS, "top_n": 2}
    too_long = good | {"documents": ["a", "a " * 600]}
    (tmp_path / "in").write_bytes(to_jsonl([good, too_long, {"input": "a"}, good]))
    command = ["batch", RERANKER, "-i", tmp_path / "in", "-o", tmp_path / "out", "--threads", 1]
    run(paceline, *command, "--limit", 2)
    assert "after result 2" in run(paceline, *command, "--resume").stderr
    first, second, third, last = from_jsonl((tmp_path / "out").read_bytes())
    assert first["results"] == last["results"] == server.json("/rerank", good)["results"]
    assert second["error"]["message"].startswith("line 2: documents[1]: the input is too long")
    assert third["error"]["message"] == "line 3: this model is for reranking, not for embeddings"


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/v1/embeddings", {}, "input must be"),
        ("/v1/embeddings", {"input": []}, "input must have from 1 to 2048 entries, but has 0"),
        ("/v1/embeddings", {"input": ["a"] * 2049}, "but has 2049"),
        ("/v1/embeddings", {"input": ["a", 1]}, "input[1] must be"),
        ("/v1/embeddings", {"input": ["a", []]}, "input[1]: the input has no tokens"),
        ("/v1/embeddings", {"input": ["a", "a " * 255]}, "input[1]: the input is too long"),
        ("/v1/embeddings", {"input": "a", "encoding_format": "int8"}, "encoding_format must be"),
        ("/v1/embeddings", {"input": "a", "input_type": "query"}, "use prompt_name"),
        ("/v1/rerank", {"documents": ["a"]}, "query must be"),
        ("/v1/rerank", {"query": "a", "documents": "b"}, "documents must be"),
        ("/v1/rerank", {"query": "a", "documents": ["b"], "top_n": -1}, "top_n must be"),
        ("/v1/rerank", {"query": "a", "documents": ["b"], "dimensions": 2}, "not for scores"),
        ("/v1/rerank", {"query": "a" * 9000, "documents": ["b"] * 2048}, "may have 8192 bytes"),
        ("/v1/rerank", {"model": EMBEDDER, "query": "a", "documents": ["b"]}, "not for reranking"),
        ("/v1/completions", {"model": EMBEDDER, "prompt": "a"}, "not for generating"),
    ],
)
def test_a_bad_call_names_its_fault(server, path, body, named):
    assert named in server.json(path, body, status=400)["error"]["message"]


def test_a_large_call_holds_up_nobody_and_ends_with_its_client(paceline):
    with ServerProcess(paceline, EMBEDDER, "--threads", 1) as server:
        with server.send({"input": ["a " * 250] * 2048}, "/v1/embeddings"):
            wait_until(lambda: server.metrics()["requests_waiting"] > 500)
            assert len(server.json("/v1/embeddings", {"input": QUERY})["data"]) == 1
            assert server.metrics()["requests_waiting"] > 0
        wait_until_idle(server)
        assert server.metrics()["prompt_tokens_total"] < 2048 * 250
