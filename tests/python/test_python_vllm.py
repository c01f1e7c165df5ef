"""What scripts that were written for vLLM ask of the package, held to transformers."""

from contextlib import closing

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from mock_hub import COMMIT, MODEL, MockHub
from paceline import LLM, SamplingParams, Tokenizer, TokensPrompt
from paceline.inputs import TextPrompt

PROMPT = [5, 80, 200, 17]
GREEDY = {"temperature": 0, "max_tokens": 24, "ignore_eos": True}
TEXTS = ["Hello there, café 😀", " two\n\nlines<|im_end|>", ""]


@pytest.fixture(scope="module")
def llm(tiny_llama):
    with LLM(tiny_llama, threads=1, dtype="float32", kv_type="f32", draft_tokens=4) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def reference(tiny_llama):
    """The greedy tokens of transformers."""
    model = AutoModelForCausalLM.from_pretrained(tiny_llama)
    model.generation_config.eos_token_id = None

    def generate(**settings):
        ids = model.generate(torch.tensor([PROMPT]), do_sample=False, max_new_tokens=24, **settings)
        return ids[0, len(PROMPT) :].tolist()

    return generate


def answer(llm, **params):
    prompt = TokensPrompt(prompt_token_ids=PROMPT)
    [result] = llm.generate(prompt, SamplingParams(**GREEDY | params), use_tqdm=False)
    return result.outputs[0]


def test_bad_words_are_banned_as_in_transformers(llm, reference):
    tokenizer, plain = llm.get_tokenizer(), answer(llm).token_ids
    spans = [plain[i : i + size] for size in (2, 1) for i in range(len(plain) - 1)]
    spelled = [ids for ids in spans if tokenizer.encode(tokenizer.decode(ids), False) == ids]
    for ids in (spelled[0], spelled[-1]):
        word = tokenizer.decode(ids).lstrip(" ") or " "
        forms = [tokenizer.encode(form, False) for form in (word, f" {word}")]
        assert answer(llm, bad_words=[word]).token_ids == reference(bad_words_ids=forms) != plain
    assert (len(spelled[0]), len(spelled[-1])) == (2, 1)


def test_only_allowed_tokens_are_drawn(llm, reference):
    allowed = [3, 63, 64, 130, 255]
    expected = reference(prefix_allowed_tokens_fn=lambda *_: allowed)
    assert answer(llm, allowed_token_ids=allowed).token_ids == expected
    assert set(answer(llm, allowed_token_ids=allowed, temperature=9, seed=1).token_ids) == {
        *allowed
    }
    with pytest.raises(ValueError, match="allowed_token_ids has the token id 99999"):
        answer(llm, allowed_token_ids=[99999])
    with pytest.raises(ValueError, match="allowed_token_ids cannot be used with num_beams"):
        answer(llm, allowed_token_ids=allowed, num_beams=2)


def test_stop_reason_is_what_ended_the_answer(llm):
    plain = answer(llm)
    letter = next(c for c in plain.text if c.isascii() and c.isalpha())
    assert plain.stop_reason is None
    assert answer(llm, stop=["never said", letter]).stop_reason == letter
    assert answer(llm, stop=letter, include_stop_str_in_output=True).stop_reason == letter
    assert answer(llm, stop_token_ids=[plain.token_ids[3]]).stop_reason == plain.token_ids[3]


def test_a_model_is_loaded_with_vllms_keywords(tiny_llama, tmp_path, monkeypatch):
    prompt, params = TextPrompt(prompt="Hello"), SamplingParams(**GREEDY, logprobs=0)
    with closing(MockHub(tiny_llama)) as hub:
        hub.revisions = {"v2", COMMIT}
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("HF_ENDPOINT", hub.url())
        with LLM(MODEL, tokenizer=MODEL, revision="v2", dtype="half", threads=1) as named:
            [got] = named.generate(prompt, params, use_tqdm=False)
    with LLM(tiny_llama, revision="v2", dtype=torch.bfloat16, threads=1) as local:
        assert got.outputs == local.generate("Hello", params, use_tqdm=False)[0].outputs
    assert 0 <= got.metrics.queue_seconds <= got.metrics.first_token_seconds
    with pytest.raises(ValueError, match="tokenizer must be the model's own"):
        LLM(tiny_llama, tokenizer="another/one")


def test_the_tokenizers_common_calls_answer_as_transformers_does(smollm_135m):
    ours, theirs = Tokenizer(smollm_135m), AutoTokenizer.from_pretrained(smollm_135m)
    ids = theirs(TEXTS).input_ids
    names = ["Ġthe", "<|im_end|>", "no such token"]
    calls = [
        lambda tok: [dict(tok(TEXTS)), dict(tok(TEXTS[0])), tok(TEXTS[1]).input_ids],
        lambda tok: tok(TEXTS, truncation=True, max_length=3)["input_ids"],
        lambda tok: [len(tok), tok.get_vocab(), tok.tokenize(TEXTS[0])],
        lambda tok: [tok.bos_token, tok.eos_token, tok.pad_token, tok.unk_token, tok.pad_token_id],
        lambda tok: [tok.convert_tokens_to_ids(names), tok.convert_tokens_to_ids(names[0])],
        lambda tok: [tok.convert_ids_to_tokens(ids[1]), tok.convert_ids_to_tokens(260)],
        lambda tok: [tok.batch_decode(ids), tok.batch_decode(ids, skip_special_tokens=True)],
        lambda tok: tok.decode(
            ids[1], skip_special_tokens=True, clean_up_tokenization_spaces=False
        ),
        lambda tok: tok.decode(260),
    ]
    for call in calls:
        assert call(ours) == call(theirs)
