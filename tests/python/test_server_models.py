"""Several models behind one port, and what an operator learns of each request."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

from commands import run, run_batch
from served import CHAT, COMPLETIONS, ENDLESS, HELLO, MESSAGES, client_of, wait_until
from server_process import ServerProcess

NAMES = ["long", "other"]


@pytest.fixture(scope="module")
def models(long_llama, tmp_path_factory):
    from tiny_models import make_tiny_llama

    folder = tmp_path_factory.mktemp("other")
    return [long_llama, make_tiny_llama(folder, seed=5, num_hidden_layers=3)]


@pytest.fixture(scope="module")
def server(paceline, models):
    names = [word for name in NAMES for word in ("--served-model-name", name)]
    flags = ["--threads", 2, "--kv-memory", "64MiB", "--max-model-len", 100_000]
    with ServerProcess(paceline, *models, *names, *flags) as server:
        yield server


def of(name, metric):
    return f'{metric}{{model_name="{name}"}}'


def last_line(server, request_id):
    wait_until(lambda: f"id={request_id}" in server.log())
    return next(line for line in server.log().splitlines() if f"id={request_id}" in line)


def test_each_model_gives_the_bits_that_it_gives_alone(paceline, models, server):
    bodies = [
        {"prompt": list(range(3, 3 + 20 * i)), "max_tokens": 30, "seed": i, "logprobs": 1}
        for i in range(1, 9)
    ]
    alone = [
        line["choices"]
        for model in models
        for line in run_batch(paceline, model, bodies, "--threads", 1).lines
    ]
    assert alone[:8] != alone[8:]
    calls = [body | {"model": name} for name in NAMES for body in bodies]
    # A request that never ends keeps the first model busy, and must not starve the second.
    with server.send(ENDLESS), ThreadPoolExecutor(len(calls)) as pool:
        replies = list(pool.map(lambda body: server.json(COMPLETIONS, body), calls))
    assert [reply["choices"] for reply in replies] == alone
    assert [reply["model"] for reply in replies] == [call["model"] for call in calls]


def test_a_name_picks_the_model_on_every_route(server):
    client = client_of(server)
    limits = {model.id: model.max_model_len for model in client.models.list()}
    assert list(limits) == NAMES
    assert limits["long"] == 100_000 > limits["other"]
    assert client.models.retrieve("other").max_model_len == limits["other"]
    assert server.json("/tokenizer_info?model=other")["model_max_length"] == limits["other"]
    tokenized = server.json("/tokenize", {"model": "other", "prompt": "a"})
    assert tokenized["max_model_len"] == limits["other"]
    assert server.json(CHAT, {"messages": HELLO, "max_tokens": 1})["model"] == "long"
    with pytest.raises(openai.NotFoundError, match="this server has 'long', 'other'"):
        client.chat.completions.create(model="any", messages=HELLO)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads in /proc")
@pytest.mark.may_skip
def test_models_share_one_set_of_threads_and_divide_the_memory(paceline, long_llama):
    def measure(count):
        names = [word for i in range(count) for word in ("--served-model-name", i)]
        flags = ["--threads", 8, "--kv-memory", "12MiB"]
        with ServerProcess(paceline, *[long_llama] * count, *names, *flags) as server:
            pools = [
                size for name, size in server.metrics().items() if re.match(r"kv_tokens\b", name)
            ]
            return len(list(Path(f"/proc/{server.process.pid}/task").iterdir())), pools

    (threads, [pool]), (threads_of_three, pools) = measure(1), measure(3)
    assert threads_of_three == threads + 2  # Each engine has one of its own.
    assert pools == pytest.approx([pool / 3] * 3, abs=64)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "two models have the name"),
        (["--served-model-name", "a"], "once for each of the 2 models"),
        (["--served-model-name=a", "--served-model-name=b", "--kv-memory=9"], "at least"),
    ],
)
def test_models_that_cannot_be_served_together_are_refused(paceline, long_llama, flags, cause):
    done = run(paceline, "serve", long_llama, long_llama, "--port", 0, *flags)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_metrics_are_kept_for_each_model(server):
    before = server.metrics()
    server.json(COMPLETIONS, {"model": "other", "prompt": ["a", "b"], "max_tokens": 1})
    after = server.metrics()
    gained = {name: after[name] - before.get(name, 0) for name in after}
    assert gained[of("other", "request_queue_time_seconds_count")] == 2
    assert gained[of("other", "e2e_request_latency_seconds_count")] == 1
    assert gained[of("long", "e2e_request_latency_seconds_count")] == 0
    assert gained[of("other", "generated_tokens_total")] == 2
    assert [after[of(name, "model_info")] for name in NAMES] == [1, 1]


def test_the_log_has_each_requests_id_and_why_it_failed(server):
    client = client_of(server)
    reply = client.chat.completions.create(model="other", messages=HELLO, max_tokens=1)
    assert reply.id.endswith(reply._request_id)
    assert last_line(server, reply._request_id).endswith(f"model=other id={reply._request_id}")

    with pytest.raises(openai.BadRequestError) as refused:
        client.completions.create(model="other", prompt=[5] * 5000)
    line = last_line(server, refused.value.request_id)
    assert "error=context_length_exceeded cause=\"prompt is too long: this model's" in line

    response, data = server.call(MESSAGES, {"messages": "s3cret"}, {"X-Request-Id": "mine-1"})
    assert response.headers["request-id"] == response.headers["x-request-id"] == "mine-1"
    assert "s3cret" in json.loads(data)["error"]["message"]
    assert 'cause="messages must be' in last_line(server, "mine-1")
    response, _ = server.call("/version", headers={"X-Request-Id": "s3cret words"})
    last_line(server, response.headers["x-request-id"])
    assert "s3cret" not in server.log()


def test_version_is_the_commands(paceline, server):
    assert run(paceline, "--version").stdout == f"paceline {server.json('/version')['version']}\n"


def test_sampling_flags_fill_what_a_request_omits(paceline, long_llama, server):
    flags = ["--threads", 1, "--max-tokens", 7, "--seed", 4, "--temperature", 1.5, "--ignore-eos"]
    spelled = {"max_tokens": 7, "seed": 4, "temperature": 1.5, "ignore_eos": True}
    with ServerProcess(paceline, long_llama, "--max-model-len", 100_000, *flags) as preset:
        for own in ({}, {"max_tokens": 9, "temperature": 0}):
            body = {"messages": HELLO} | own
            assert (
                preset.json(CHAT, body)["choices"] == server.json(CHAT, spelled | body)["choices"]
            )
