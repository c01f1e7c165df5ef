"""Models and helpers that the server's tests share."""

import http.client
import json
import time

import openai

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"
HELLO = [{"role": "user", "content": "Hello there!"}]

# With `long_llama`, a request that outlasts any test.
ENDLESS = {"prompt": "The fox", "ignore_eos": True, "draft_tokens": 0}


def client_of(server, kind=openai.OpenAI, key="unused"):
    return kind(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


def parse_events(data):
    """The `data` of each server-sent event, which must be strict UTF-8 and JSON, or [DONE]."""
    *events, rest = data.decode().split("\n\n")
    assert rest == ""
    values = [
        event.split("\n")[-1].removeprefix("data: ")
        for event in events
        if not event.startswith(":")
    ]
    return [value if value == "[DONE]" else json.loads(value) for value in values]


def stream(server, path, body):
    response, data = server.call(path, body | {"stream": True})
    assert response.status == 200, data
    assert response.headers.get_content_type() == "text/event-stream"
    return parse_events(data)


def read_reply(connection):
    """The response to `ServerProcess.send`, and its body."""
    with connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
        return response, response.read()


def join_chunks(events):
    """Puts a stream's choices together, in the form of a response that was not streamed."""
    assert events[-1] == "[DONE]"
    choices = {}
    for chunk in events[:-1]:
        for part in chunk.get("choices", []):
            whole = choices.setdefault(part["index"], {})
            assert not whole.get("finish_reason"), "a chunk came after its choice's last"
            _extend(whole, {("message" if key == "delta" else key): part[key] for key in part})
    return [choices[index] for index in sorted(choices)]


def _extend(whole, part):
    for key, value in part.items():
        if whole.get(key) is None:
            whole[key] = value
        elif isinstance(value, dict):
            _extend(whole[key], value)
        elif isinstance(value, str | list):
            whole[key] += value


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def wait_for_metrics(server, **wanted):
    wait_until(lambda: wanted.items() <= server.metrics().items())


def wait_until_idle(server):
    wait_for_metrics(server, requests_running=0, requests_waiting=0, kv_tokens_held=0)
