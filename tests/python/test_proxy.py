"""examples/haproxy.cfg, over two replicas."""

import json
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from served import HELLO, client_of, wait_until, wait_until_idle
from server_process import ServerProcess

pytestmark = pytest.mark.scaling

CONFIGURATION = Path(__file__).resolve().parents[2] / "examples" / "haproxy.cfg"
HAPROXY = shutil.which("haproxy") or "/usr/sbin/haproxy"


@pytest.fixture
def fleet(paceline, long_llama, tmp_path):
    with ExitStack() as stack:

        def start(*flags):
            return stack.enter_context(ServerProcess(paceline, long_llama, "--threads", 1, *flags))

        replicas = [start(), start()]
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        text = CONFIGURATION.read_text().replace("127.0.0.1:8080", f"fd@{listener.fileno()}")
        for number, replica in enumerate(replicas, start=8001):
            assert f"127.0.0.1:{number}\n" in text
            text = text.replace(f"127.0.0.1:{number}\n", f"127.0.0.1:{replica.address[1]}\n")
        (tmp_path / "haproxy.cfg").write_text(text)
        command = [HAPROXY, "-db", "-f", tmp_path / "haproxy.cfg"]
        proxy = stack.enter_context(subprocess.Popen(command, pass_fds=[listener.fileno()]))
        stack.callback(proxy.kill)

        front = SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}")
        client = stack.enter_context(client_of(front).with_options(timeout=60))
        yield SimpleNamespace(client=client, replicas=replicas, start=start)


def prompt_tokens(replicas):
    return [replica.metrics()["prompt_tokens_total"] for replica in replicas]


def user(content):
    return {"role": "user", "content": content}


def chat(client, messages, **options):
    return client.chat.completions.create(model="any", messages=messages, max_tokens=4, **options)


def ask_by_chat(client, messages):
    return chat(client, messages).usage.prompt_tokens_details.cached_tokens


def ask_in_escaped_json(client, messages):
    body = json.dumps({"messages": messages, "max_tokens": 4}).encode()
    reply = client.post("/chat/completions", cast_to=object, content=body)
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def ask_in_parts(client, messages):
    parts = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
    return ask_by_chat(client, parts)


def ask_by_responses(client, messages):
    reply = client.responses.create(model="any", input=messages, max_output_tokens=4)
    return reply.usage.input_tokens_details.cached_tokens


@pytest.mark.parametrize("ask", [ask_by_chat, ask_in_escaped_json, ask_in_parts, ask_by_responses])
@pytest.mark.parametrize("opening", [[], [{"role": "system", "content": "Be brief."}]])
def test_a_conversation_stays_on_one_replica_and_hits_its_cache(fleet, ask, opening):
    homes = set()
    for number in range(16):
        messages = [*opening, user(f'{number}: "é€😀"\n' + "Tell me more. " * 5)]
        before, cached = prompt_tokens(fleet.replicas), []
        for turn in range(4):
            cached.append(ask(fleet.client, messages))
            messages += [{"role": "assistant", "content": "Yes. " * 9}, user(f"And {turn}?")]
        after = prompt_tokens(fleet.replicas)
        (home,) = (place for place in range(2) if after[place] > before[place])
        homes.add(home)
        assert cached[0] < cached[1] < cached[2] < cached[3]
    assert homes == {0, 1}


@pytest.mark.parametrize(
    "key", [{"extra_headers": {"X-Session-Id": "a"}}, {"prompt_cache_key": "a"}]
)
def test_a_session_key_overrules_the_messages(fleet, key):
    for number in range(16):
        chat(fleet.client, [user(f"Question {number}")], **key)
    assert prompt_tokens(fleet.replicas).count(0) == 1


def test_requests_without_a_key_are_spread_and_long_ones_pass(fleet):
    for _ in range(32):
        fleet.client.post("/completions", cast_to=object, body={"prompt": [5], "max_tokens": 1})
    assert min(prompt_tokens(fleet.replicas)) >= 12
    assert chat(fleet.client, [user("Hi")], user="x" * 1_000_000).usage.completion_tokens > 0


def test_a_stream_passes_as_it_comes_and_leaving_cancels_it(fleet):
    options = {"stream": True, "extra_body": {"ignore_eos": True}}
    with fleet.client.chat.completions.create(model="any", messages=HELLO, **options) as stream:
        assert [next(stream).choices[0].finish_reason for _ in range(3)] == [None] * 3
    for replica in fleet.replicas:
        wait_until_idle(replica)


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_stopping_a_replica_fails_no_request_and_it_can_come_back(fleet, stop):
    def answer(number):
        reply = chat(fleet.client, [user(f"Question {number % 50}")], seed=1)
        return reply.choices[0].message.content

    wanted = [answer(number) for number in range(50)]
    assert 0 not in prompt_tokens(fleet.replicas)
    stopped = fleet.replicas[0]
    with ThreadPoolExecutor(8) as pool:
        answers = []
        for text in pool.map(answer, range(400)):
            answers.append(text)
            if len(answers) == 40:
                getattr(stopped.process, stop)()
    assert answers == wanted * 8
    stopped.process.wait()

    back, numbers = fleet.start("--port", stopped.address[1]), count()

    def is_used_again():
        answer(next(numbers))
        return prompt_tokens([back]) != [0]

    wait_until(is_used_again)
