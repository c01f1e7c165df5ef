"""How streams carry awkward text and failures, from a model that follows a script."""

import json
from itertools import pairwise

import openai
import pytest
import torch
from transformers import LlamaForCausalLM
from transformers.convert_slow_tokenizer import bytes_to_unicode

from served import COMPLETIONS, RESPONSES, client_of, join_chunks, stream
from server_process import ServerProcess
from tiny_models import make_tiny_llama, make_tokenizer

EOS = 2
# A prompt that ends in a script's first byte is followed by the rest of it, and then EOS.
SCRIPTS = [b"1\xf0\x9f\x98\x80", b"2\xff", b"3aEND", b"4bX", b'5\r\x00"', b"\nok!"]
POISON = b"!"  # After it, every logit is NaN.


def script_model(folder):
    """Each token alone decides the next: the layers add nothing to a one-hot embedding."""
    size, vocabulary = 320, make_tokenizer().get_vocab()
    token = {byte: vocabulary[letter] for byte, letter in bytes_to_unicode().items()}
    model = LlamaForCausalLM.from_pretrained(
        make_tiny_llama(folder, hidden_size=size, num_attention_heads=4)
    )
    embedding, head = model.model.embed_tokens.weight, model.lm_head.weight
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.fill_(1 if "norm" in name else 0)
        embedding.copy_(torch.eye(len(embedding), size))
        embedding[token[POISON[0]]] = torch.nan
        head[EOS] = 2
        for script in SCRIPTS:
            for before, after in pairwise(script):
                head[token[after], token[before]] = 4
    model.save_pretrained(folder / "scripted")
    make_tokenizer().save_pretrained(folder / "scripted")
    return folder / "scripted"


@pytest.fixture(scope="module")
def server(paceline, tmp_path_factory):
    model = script_model(tmp_path_factory.mktemp("scripted"))
    with ServerProcess(paceline, model, "--threads", 1, "--weights", "f32") as server:
        yield server


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ({"prompt": "1"}, "😀"),
        ({"prompt": "1", "max_tokens": 2}, "\ufffd"),
        ({"prompt": "2"}, "\ufffd"),
        ({"prompt": "3", "stop": "END"}, "a"),
        ({"prompt": "3", "stop": "ENDS"}, "aEND"),
        ({"prompt": "4", "stop": "XY"}, "bX"),
        ({"prompt": "5"}, '\r\x00"'),
    ],
)
def test_chunks_hold_whole_characters_and_no_part_of_a_stop(server, body, text):
    assert server.json(COMPLETIONS, body)["choices"][0]["text"] == text
    assert join_chunks(stream(server, COMPLETIONS, body))[0]["text"] == text


def test_every_token_of_a_character_has_its_logprob(server):
    [choice] = join_chunks(stream(server, COMPLETIONS, {"prompt": "1", "logprobs": 0}))
    parts = [f"bytes:\\x{byte:02x}" for byte in "😀".encode()]
    assert choice["logprobs"]["tokens"] == [*parts, "<|im_end|>"]


def test_a_failure_comes_with_the_tokens_so_far_and_spares_the_server(server):
    whole = server.json(COMPLETIONS, {"prompt": "\n"}, status=500)
    assert (whole["choices"][0]["text"], whole["error"]["type"]) == ("ok!", "server_error")

    text = []
    with pytest.raises(openai.APIError, match="NaN"):
        text.extend(
            chunk.choices[0].text
            for chunk in client_of(server).completions.create(model="m", prompt="\n", stream=True)
        )
    assert "".join(text) == "ok!"

    last = stream(server, RESPONSES, {"input": "a"})[-1]  # The template ends in a newline.
    assert last["type"] == "response.failed"
    assert last["response"]["output"][0]["content"][0]["text"] == "ok!"
    assert "NaN" in json.dumps(last["response"]["error"])
    assert server.json(COMPLETIONS, {"prompt": "1"})["choices"][0]["text"] == "😀"
