"""The server under load, with clients that misbehave, and as an operator sees it."""

import http.client
import json
import os
import random
import re
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

from commands import run, run_batch
from footprint import private_bytes
from served import (
    CHAT,
    COMPLETIONS,
    ENDLESS,
    HELLO,
    MESSAGES,
    RESPONSES,
    client_of,
    join_chunks,
    parse_events,
    read_reply,
    stream,
    wait_for_metrics,
    wait_until,
    wait_until_idle,
)
from server_process import ServerProcess

SHORT = {"prompt": "The dog", "max_tokens": 20, "seed": 1, "ignore_eos": True, "logprobs": 1}


@pytest.fixture
def serve(paceline, long_llama):
    return lambda *flags, **popen: ServerProcess(
        paceline, long_llama, "--threads", 1, *flags, **popen
    )


def count_of(server, kind):
    """Its threads ("task") or its open files ("fd")."""
    return len(list(Path(f"/proc/{server.process.pid}/{kind}").iterdir()))


def test_200_clients_on_a_small_pool_get_the_bits_of_batch(paceline, long_llama, serve):
    pick = random.Random(1)
    bodies = [
        {
            "prompt": [40] * pick.choice([0, 70])
            + pick.choices(range(3, 300), k=pick.randint(1, 40)),
            "max_tokens": pick.randint(1, 90),
            "seed": i,
            "n": pick.choice([1, 1, 2]),
            "temperature": pick.choice([0, 1]),
            "logprobs": 1,
            "stream": i % 2 == 0,
            "return_token_ids": True,
        }
        for i in range(200)
    ]
    expected = run_batch(paceline, long_llama, bodies, "--threads", 1, "--draft", "none").lines
    with serve("--kv-tokens", 1024) as server:
        # Stopped, so that all 200 have arrived before any is answered.
        server.process.send_signal(signal.SIGSTOP)
        connections = [server.send(body) for body in bodies]
        server.process.send_signal(signal.SIGCONT)
        for body, connection, line in zip(bodies, connections, expected, strict=True):
            _, data = read_reply(connection)
            got = join_chunks(parse_events(data)) if body["stream"] else json.loads(data)["choices"]
            assert got == line["choices"]
        wait_until_idle(server)
        assert server.metrics()["preemptions_total"] > 0


@pytest.mark.parametrize("streamed", [False, True])
def test_a_closed_connection_cancels_its_request_in_any_state(serve, streamed):
    endless = ENDLESS | {"stream": streamed}
    with serve("--max-seqs", 1, "--max-batch-tokens", 16) as server:
        expected = server.json(COMPLETIONS, SHORT)["choices"]
        decoding = server.send(endless)
        wait_until(lambda: server.metrics()["generated_tokens_total"] > 40)
        with server.send(endless | {"prompt": ["a", "b"]}):
            wait_for_metrics(server, requests_waiting=2)
        wait_for_metrics(server, requests_waiting=0, requests_running=1)
        decoding.close()
        wait_until_idle(server)

        before = server.metrics()
        with server.send(endless | {"prompt": [40] * 200_000}):
            wait_until(lambda: server.metrics()["rows_total"] > before["rows_total"])
            neighbour = server.send(SHORT)
        assert json.loads(read_reply(neighbour)[1])["choices"] == expected
        wait_until_idle(server)
        after = server.metrics()
        assert after["generated_tokens_total"] == before["generated_tokens_total"] + 20
        assert after['choices_total{finish_detail="cancelled"}'] == 4
        assert after['http_responses_total{status="499"}'] == 3


def test_a_client_that_stops_reading_holds_up_nobody_and_loses_nothing(serve):
    # Some 12 MB, which is more than the sockets' buffers take.
    large = {"messages": HELLO, "n": 16, "max_tokens": 500, "ignore_eos": True, "seed": 2}
    large |= {"logprobs": True, "top_logprobs": 20}
    with serve("--max-seqs", 1, "--max-queue", 0) as server:
        stalled = server.send(large | {"stream": True}, CHAT)
        wait_for_metrics(server, generated_tokens_total=8000, requests_running=0)
        wait_until(lambda: server.call(COMPLETIONS, SHORT)[0].status == 200)
        assert CHAT not in server.log()
        got = join_chunks(parse_events(read_reply(stalled)[1]))
        assert got == server.json(CHAT, large)["choices"]


def test_a_stream_runs_on_while_a_long_prompt_is_computed(serve):
    only_tildes = {"stream": True, "logit_bias": {"96": 100}}
    with serve() as server, server.send(ENDLESS | only_tildes) as running:
        wait_for_metrics(server, requests_running=1)
        with server.send(ENDLESS | {"prompt": [40] * 200_000}):
            wait_for_metrics(server, requests_running=2)
            sent = server.metrics()["generated_tokens_total"]
            received = b""
            while received.count(b"~") < sent + 5:
                received += running.recv(1 << 16)
            assert server.metrics()["prompt_tokens_total"] < 200_000


def test_one_call_of_many_prompts_gives_a_seat_to_another_caller(serve):
    with serve("--max-seqs", 2) as server:
        alone = server.json(COMPLETIONS, SHORT)["choices"]
        with server.send(ENDLESS | {"prompt": ["a", "b", "c"]}):
            wait_for_metrics(server, requests_running=2, requests_waiting=1)
            assert server.json(COMPLETIONS, SHORT)["choices"] == alone
            wait_for_metrics(server, requests_running=2, requests_waiting=1)


def test_a_full_queue_answers_429_until_there_is_room(serve):
    with serve("--max-seqs", 1, "--max-queue", 2) as server:
        held = [server.send(ENDLESS) for _ in range(3)]
        wait_for_metrics(server, requests_running=1, requests_waiting=2)
        with pytest.raises(openai.RateLimitError) as refusal:
            client_of(server).responses.create(model="m", input="a")
        assert refusal.value.response.headers["Retry-After"] == "1"
        assert server.json("/health") == {"status": "ok"}

        held.pop().close()
        wait_until(lambda: " 499 " in server.log())
        server.json(COMPLETIONS, SHORT | {"prompt": ["a", "b"]}, status=429)
        server.json(COMPLETIONS, SHORT | {"prompt": ["a"] * 4}, status=400)
        for connection in held:
            connection.close()
        wait_until(lambda: server.log().count(" 499 ") == 3)
        assert len(server.json(COMPLETIONS, SHORT | {"prompt": ["a"] * 3})["choices"]) == 3


def test_waiting_requests_take_no_threads(serve):
    with serve("--max-seqs", 1) as server:
        before = count_of(server, "task")
        held = [server.send(ENDLESS | {"stream": True}) for _ in range(300)]
        wait_for_metrics(server, requests_running=1, requests_waiting=299)
        assert count_of(server, "task") == before
        for connection in held:
            connection.close()
        wait_until_idle(server)


def is_listening(server):
    try:
        socket.create_connection(server.address).close()
    except ConnectionError:
        return False
    return True


def test_sigterm_finishes_what_was_taken_and_takes_no_more(serve):
    with serve("--max-seqs", 1) as server, socket.create_connection(server.address) as idle:
        expected = server.json(COMPLETIONS, SHORT)["choices"]
        with server.send(ENDLESS):
            wait_for_metrics(server, requests_running=1)
            whole, streamed = server.send(SHORT), server.send(SHORT | {"stream": True})
            wait_for_metrics(server, requests_waiting=2)
            server.process.terminate()
            assert idle.recv(1) == b""
            assert not is_listening(server)
        assert json.loads(read_reply(whole)[1])["choices"] == expected
        assert join_chunks(parse_events(read_reply(streamed)[1])) == expected
        assert server.process.wait(60) == 0


def test_a_second_signal_ends_requests_with_their_tokens_so_far_as_failures(serve):
    chat = {"messages": HELLO, "ignore_eos": True}
    calls = {COMPLETIONS: ENDLESS, RESPONSES: {"input": "a", "ignore_eos": True}, MESSAGES: chat}
    with serve() as server:
        whole = [server.send(body, path) for path, body in calls.items()]
        streams = [server.send(body | {"stream": True}, path) for path, body in calls.items()]
        wait_for_metrics(server, time_to_first_token_seconds_count=6)
        server.process.send_signal(signal.SIGINT)
        wait_until(lambda: not is_listening(server))
        server.process.send_signal(signal.SIGINT)
        completion, response, message = map(read_reply, whole)
        for head, data in (completion, response, message):
            assert (head.status, "stopped" in json.loads(data)["error"]["message"]) == (503, True)
        answer = json.loads(completion[1])
        (choice,) = answer["choices"]
        assert (choice["finish_reason"], choice["finish_detail"]) == ("length", "cancelled")
        assert answer["usage"]["completion_tokens"] > 0
        completion, response, message = (parse_events(read_reply(one)[1]) for one in streams)
        assert "error" in completion[-2]
        assert (response[-1]["type"], message[-1]["type"]) == ("response.failed", "error")
        assert server.process.wait(60) == 0


def test_a_log_that_nobody_reads_holds_up_nothing(paceline, tiny_llama):
    command = [paceline, "serve", tiny_llama, "--port", "0", "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            ready = next(line for line in process.stderr if line.startswith(b"Serving"))
            connection = http.client.HTTPConnection(
                "127.0.0.1", int(ready.split(b":")[-1]), timeout=60
            )
            for _ in range(1000):  # Twice what a pipe holds.
                connection.request("GET", "/" + "x" * 99)
                assert b"no route" in connection.getresponse().read()
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_an_answer_that_would_be_huge_is_refused_at_once(serve):
    echo = {"prompt": [40] * 4000, "echo": True, "logprobs": 20, "max_tokens": 0}
    chat = {"messages": HELLO, "logprobs": True, "top_logprobs": 20, "max_tokens": 4000}
    with serve() as server:
        for path, body in ((COMPLETIONS, echo), (CHAT, chat)):
            error = server.json(path, body | {"n": 128}, status=400)["error"]
            assert "the limit is 64" in error["message"]
        assert server.metrics()["prompt_tokens_total"] == 0


@pytest.mark.parametrize("by_flag", [True, False])
def test_the_api_key_guards_all_but_the_page_and_health(serve, by_flag):
    environment = os.environ | {"PACELINE_API_KEY": "other" if by_flag else "sesame"}
    with serve(*(["--api-key", "sesame"] if by_flag else []), env=environment) as server:
        for key in ("other", "sesam", "sesamesesame", "Sesame"):
            with pytest.raises(openai.AuthenticationError) as refusal:
                client_of(server, key=key).models.list()
            assert refusal.value.code == "invalid_api_key"
        assert client_of(server, key="sesame").models.list().data
        for path in (CHAT, COMPLETIONS, RESPONSES, "/tokenize", "/detokenize"):
            server.json(path, {}, status=401)
        for path in ("/metrics", "/tokenizer_info", "/v1/models/m"):
            server.json(path, status=401)
        assert [server.call(path)[0].status for path in ("/", "/health")] == [200, 200]
        assert server.call("/health")[0].headers["Access-Control-Allow-Origin"] == "*"
        assert "sesame" not in server.log()


def test_tenants_learn_nothing_of_each_other(serve):
    body = {"prompt": list(range(40, 140)), "max_tokens": 60, "seed": 1, "ignore_eos": True}

    def usage(server, salt):
        return server.json(COMPLETIONS, body | {"draft_tokens": 4, "cache_salt": salt})["usage"]

    with serve() as server:
        first, again, other = usage(server, "a"), usage(server, "a"), usage(server, "b")
        assert again["prompt_tokens_details"]["cached_tokens"] >= 64
        accepted = [
            one["completion_tokens_details"]["accepted_prediction_tokens"] for one in (first, again)
        ]
        assert accepted[1] > accepted[0]
        assert other == first
        assert "Access-Control-Allow-Origin" not in server.call("/health")[0].headers


def test_the_log_and_the_metrics_count_requests_and_hold_none_of_their_text(serve):
    secret = "s3cret\n\x1b[31m"
    with serve() as server:
        known = len(server.log().splitlines())
        chat = {"messages": [{"role": "user", "content": secret}], "max_tokens": 5}
        chat |= {"ignore_eos": True, "cache_salt": secret, "model": secret, "user": secret}
        prompt_tokens = server.json(CHAT, chat)["usage"]["prompt_tokens"]
        stream(server, CHAT, chat | {"n": 2})
        server.json(CHAT, chat | {"temperature": secret}, status=400)
        server.json("/v1/models/s3cret?key=s3cret")
        server.json("/health")
        metrics, lines = server.metrics(), server.log().splitlines()[known:]
        assert "s3cret" not in server.log() + server.call("/metrics")[1].decode()

        start = r"\d{4}-\d\d-\d\dT[\d:]{8}Z 127\.0\.0\.1:\d+"
        tokens = rf"prompt={prompt_tokens} cached=\d+ generated=5 accepted=\d+ finish=max_tokens"
        assert re.fullmatch(rf"{start} POST {CHAT} 200 [\d.]+s {tokens} id=\w{{24}}", lines[0])
        assert [line.split()[4] for line in lines] == ["200", "200", "400", "200"]

        assert metrics["prompt_tokens_total"] == 2 * prompt_tokens
        assert metrics["generated_tokens_total"] == 15
        assert metrics["time_to_first_token_seconds_count"] == 2
        assert metrics['time_to_first_token_seconds_bucket{le="+Inf"}'] == 2
        assert metrics['http_responses_total{status="400"}'] == 1

        for _ in range(2):
            server.json(CHAT, chat | {"temprature\n\x1b": 1})
        assert server.log().count("temprature") == 1
        assert "\x1b" not in server.log()
        with server.send(ENDLESS):
            wait_until(lambda: server.metrics()["time_between_tokens_seconds_count"] > 100)


def test_wrong_calls_fail_before_the_model_is_looked_for(paceline, serve):
    with serve() as server:
        taken = run(paceline, "serve", "./absent", "--port", server.address[1])
    assert taken.returncode == 1
    assert f"port {server.address[1]}: Address already in use" in taken.stderr
    for flags in (["--port", 65536], ["--api-key", ""], ["--max-queue", -1]):
        done = run(paceline, "serve", "./absent", *flags)
        assert (done.returncode, flags[0] in done.stderr) == (2, True)


def misbehave(server, seed):
    """One request of any kind, which may be dropped at any point."""
    pick = random.Random(seed)
    text = "".join(pick.choices("the quick brown fox", k=pick.randint(0, 80)))
    path, body = pick.choice(
        [
            (
                COMPLETIONS,
                {"prompt": [text, text[::-1]], "logprobs": 2, "echo": pick.random() < 0.3},
            ),
            (CHAT, {"messages": [{"role": "user", "content": text}], "n": pick.randint(0, 3)}),
            (CHAT, {"messages": HELLO, "num_beams": 2}),
            (RESPONSES, {"input": text}),
            ("/tokenize", {"prompt": text}),
        ]
    )
    body |= {"stream": pick.random() < 0.5, "max_tokens": pick.randint(1, 16)}
    with server.send(body | {"cache_salt": str(seed % 20)}, path) as connection:
        if pick.random() < 0.4:
            assert read_reply(connection)[0].status == (400 if body.get("n") == 0 else 200)
            return
        for _ in range(pick.randint(0, 3)):
            connection.recv(300)
        if pick.random() < 0.5:  # Ends with a reset.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def storm(server, seeds):
    """Afterwards every block and every socket is back."""
    before = count_of(server, "fd")
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda seed: misbehave(server, seed), seeds))
    wait_until_idle(server)
    wait_until(lambda: count_of(server, "fd") <= before)


def test_random_disconnects_leave_nothing_behind(serve):
    with serve("--kv-tokens", 1024) as server:
        expected = server.json(COMPLETIONS, SHORT)["choices"]
        storm(server, range(500))
        assert server.metrics()['http_responses_total{status="499"}'] > 0
        assert server.json(COMPLETIONS, SHORT)["choices"] == expected
        server.process.terminate()
        assert server.process.wait(60) == 0


@pytest.mark.soak
def test_memory_is_flat_over_20000_requests(serve):
    with serve("--kv-tokens", 1024) as server:
        sizes = []
        for start in range(0, 20_000, 2_000):
            storm(server, range(start, start + 2_000))
            sizes.append(private_bytes(server.process.pid))
        print("private MB after each 2,000:", [round(size / 1e6, 1) for size in sizes])
        # A leak of 128 bytes a request would break this bound.
        assert sizes[-1] - sizes[1] < 16_000 * 128
