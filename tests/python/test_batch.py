"""`paceline batch` as a user runs it: files, pipes, bad lines, kills and full disks."""

import json
import re
import resource
import select
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from commands import from_jsonl, run, run_batch, to_jsonl

DEFAULTS = ["--threads", "1", "--max-tokens", "6", "--seed", "1", "--ignore-eos"]
HELLO = [{"role": "user", "content": "Hello there"}]
GOOD = [
    {"id": "text", "prompt": "The quick é€😀\u2028"},
    {"id": 7, "messages": HELLO},
    {"prompt": [5, 6, 7], "temperature": 0},
    {"id": "text", "prompt": ""},
]


def essence(lines):
    """What must be the same from run to run: not the time, nor what a cache or a draft saved."""
    return [(line["id"], line.get("choices")) for line in lines]


def numbered(count, **fields):
    return [{"id": i, "prompt": f"Request {i}", **fields} for i in range(count)]


@pytest.fixture(scope="module")
def batch(paceline, tiny_llama):
    def run_requests(requests, *flags, status=0):
        return run_batch(paceline, tiny_llama, requests, *DEFAULTS, *flags, status=status)

    return run_requests


@pytest.fixture(scope="module")
def command(paceline, tiny_llama):
    return [paceline, "batch", tiny_llama, *DEFAULTS]


@pytest.fixture(scope="module")
def clean(batch):
    return batch(GOOD).lines


@pytest.fixture
def files(tmp_path):
    """An input that holds GOOD, and a path for its output, both with spaces."""
    source = tmp_path / "my requests.jsonl"
    source.write_bytes(to_jsonl(GOOD))
    return source, tmp_path / "my results.jsonl"


@contextmanager
def started(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*map(str, arguments)], bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def next_result(process):
    assert select.select([process.stdout], [], [], 60)[0], "no result came"
    return json.loads(process.stdout.readline())


def wait_for_lines(process, path, count):
    while not path.exists() or path.read_bytes().count(b"\n") < count:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.01)


class TestResults:
    def test_they_keep_their_ids_and_order(self, clean):
        assert [line["id"] for line in clean if line is not clean[2]] == ["text", 7, "text"]
        assert re.fullmatch("request-3-[0-9a-f]{8}", clean[2]["id"])
        assert [line["usage"]["completion_tokens"] for line in clean] == [6] * 4

    def test_the_openai_package_accepts_them(self, batch):
        from openai.types import Completion
        from openai.types.chat import ChatCompletion

        chat = {"messages": HELLO, "n": 2}
        requests = [
            {"prompt": "The", "n": 2},
            {"prompt": "The", "logprobs": 2},
            {"prompt": "The", "num_beams": 3, "n": 2, "logprobs": 0},
            chat,
            chat | {"logprobs": True, "top_logprobs": 2},
        ]
        for request, line in zip(requests, batch(requests).lines, strict=True):
            kind = Completion if "prompt" in request else ChatCompletion
            response = kind.model_validate(line, strict=True)
            assert [choice.index for choice in response.choices] == [*range(request.get("n", 1))]
            assert response.usage.completion_tokens == 6 * len(response.choices)
            for choice in response.choices:
                assert (choice.finish_reason, choice.finish_detail) == ("length", "max_tokens")
                assert (choice.logprobs is not None) == ("logprobs" in request)
                assert ("score" in choice.model_extra) == ("logprobs" in request)

    def test_every_token_has_its_logprob_and_bytes(self, batch):
        request = {"messages": HELLO, "logprobs": True, "top_logprobs": 3, "max_tokens": 60}
        request["logit_bias"] = dict.fromkeys("012", -100)  # Special tokens have no text.
        [choice] = batch([request]).lines[0]["choices"]
        entries = choice["logprobs"]["content"]
        assert [len(entry["top_logprobs"]) for entry in entries] == [3] * 60
        assert any(entry["token"].startswith("bytes:\\x") for entry in entries)
        spelled = b"".join(bytes(entry["bytes"]) for entry in entries)
        assert spelled.decode(errors="replace") == choice["message"]["content"]
        assert choice["score"] == pytest.approx(sum(entry["logprob"] for entry in entries))

    def test_echo_scores_the_prompt_as_generating_it_would(self, batch):
        request = {"prompt": "The quick fox", "logprobs": 1, "return_token_ids": True}
        made, echoed = batch([request, request | {"echo": True}]).lines
        [made_choice], [echoed_choice] = made["choices"], echoed["choices"]
        assert echoed_choice["text"] == request["prompt"] + made_choice["text"]

        size = len(made["prompt_token_ids"])
        logprobs = echoed_choice["logprobs"]
        assert logprobs["token_logprobs"][0] is None
        assert logprobs["token_logprobs"][size:] == made_choice["logprobs"]["token_logprobs"]
        for token, offset in zip(logprobs["tokens"][:size], logprobs["text_offset"], strict=False):
            assert echoed_choice["text"][offset:].startswith(token)

        ids = made["prompt_token_ids"] + made_choice["token_ids"]
        [scored] = batch([{"prompt": ids, "echo": True, "logprobs": 1, "max_tokens": 0}]).lines
        assert scored["choices"][0]["logprobs"] == logprobs
        assert scored["usage"]["completion_tokens"] == 0

    def test_a_fresh_seed_is_reported_and_repeats_the_answer(self, paceline, tiny_llama):
        request = {"prompt": "The", "max_tokens": 20, "ignore_eos": True}
        first, second = run_batch(paceline, tiny_llama, [request] * 2).lines
        assert first["seed"] != second["seed"]
        [again] = run_batch(paceline, tiny_llama, [request | {"seed": first["seed"]}]).lines
        assert again["choices"] == first["choices"]

    def test_openais_batch_form_is_answered_in_that_form(self, batch, clean):
        line = {"method": "POST", "url": "/v1/chat/completions", "body": {"messages": HELLO}}
        requests = [line | {"custom_id": "a"}, line | {"custom_id": "b", "url": "/v1/moderations"}]
        good, bad = batch(requests, status=1).lines
        assert (good["custom_id"], good["response"]["status_code"], good["error"]) == (
            "a",
            200,
            None,
        )
        assert good["response"]["body"]["choices"] == clean[1]["choices"]
        assert (bad["custom_id"], bad["response"]) == ("b", None)
        assert bad["error"]["message"].startswith("line 2: url must be")

    def test_a_request_that_fails_in_the_engine_fails_alone(self, paceline, tiny_llama, tmp_path):
        from safetensors.numpy import load_file, save_file

        model = shutil.copytree(tiny_llama, tmp_path / "model")
        weights = load_file(model / "model.safetensors")
        weights["model.embed_tokens.weight"][9] = float("nan")
        save_file(weights, model / "model.safetensors")
        healthy = {"prompt": [5], "max_tokens": 1}
        requests = [{"prompt": [9]}, healthy, {"custom_id": "a", "body": {"prompt": [9]}}]
        flags = [*DEFAULTS, "--weights", "f32"]
        (plain, good, wrapped), stats = run_batch(paceline, model, requests, *flags, status=1)
        assert plain["choices"][0]["finish_detail"] == "error"
        assert plain["error"]["code"] == wrapped["error"]["code"] == "server_error"
        assert wrapped["response"]["status_code"] == 500
        assert "error" not in good
        assert stats["finish_details"] == {"max_tokens": 1, "error": 2}

    def test_text_is_for_people(self, command, clean):
        requests = [GOOD[1], b"nonsense"]
        done = run(*command, "-i", "-", "--format", "text", stdin=to_jsonl(requests))
        answer = clean[1]["choices"][0]["message"]["content"]
        assert done.stdout.startswith(f"> Hello there\n{answer} [max_tokens]\n\n[error] line 2: ")

    def test_stats_and_the_closing_line_add_up(self, batch):
        done = batch(GOOD, "--draft", "none")
        prompt_tokens = sum(line["usage"]["prompt_tokens"] for line in done.lines)
        stats = done.stats
        assert min(stats.pop("load_seconds"), stats.pop("seconds")) > 0
        assert stats.pop("rows") >= prompt_tokens + 20
        assert stats == {
            "prompt_tokens": prompt_tokens,
            "generated_tokens": 24,
            "steps": 6,
            "preemptions": 0,
            "drafted_tokens": 0,
            "accepted_tokens": 0,
            "finish_details": {"max_tokens": 4},
        }
        closing = done.stderr.splitlines()[-1]
        assert re.fullmatch(r"4 requests in .* 24 generated, .* tokens/s; max_tokens 4", closing)


class TestInput:
    @pytest.mark.parametrize(
        "saved",
        [
            pytest.param(lambda text: text.encode("utf-8-sig"), id="bom"),
            pytest.param(lambda text: text.replace("\n", "\r\n").encode(), id="crlf"),
            pytest.param(lambda text: text.replace("\n", "\n \n\n").encode(), id="blank-lines"),
            pytest.param(lambda text: text.rstrip().encode(), id="no-last-newline"),
            pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-16"), id="utf-16"),
            pytest.param(lambda _: json.dumps(GOOD).encode(), id="array"),
            pytest.param(lambda _: json.dumps(GOOD, indent=2).encode("utf-16"), id="pretty-array"),
        ],
    )
    def test_a_file_reads_as_the_clean_one_however_it_was_saved(self, batch, clean, saved):
        text = "".join(json.dumps(request, ensure_ascii=False) + "\n" for request in GOOD)
        assert essence(batch(saved(text)).lines) == essence(clean)

    def test_an_empty_file_has_no_results(self, batch):
        assert batch(b"").lines == []

    def test_a_bad_line_names_its_cause_and_harms_no_other(self, batch, clean):
        bad = [
            (b"[" * 100_000, "nested more than"),
            (b'{"prompt": "cut', "not valid JSON"),
            (b"{", "on one line"),
            (b'"text"', "must be a JSON object"),
            (b'{"prompt": "a\xff\xe2"}', "not valid UTF-8"),
            (b'{"prompt": "' + b"x" * 2**24 + b'"}', "larger than the limit"),
            ({"prompt": {"text": "a"}}, "prompt must be"),
            ({"prompt": [5, 2**32 + 100]}, "prompt[1]"),
            ({"prompt": [5, -5]}, "-5"),
            ({"prompt": [5, 999_999]}, "999999"),
            ({"prompt": "a", "logit_bias": {"999999": 1}}, "logit_bias"),
            ({"prompt": [5] * 513}, "maximum context length is 512 tokens"),
            ({"prompt": "a", "max_tokens": 2**32 + 2}, "max_tokens"),
            ({"prompt": "a", "temperature": -1}, "temperature"),
            ({"prompt": "a", "stop": [""]}, "stop"),
            ({"messages": []}, "messages"),
            ({"messages": [{"role": "usr", "content": "a"}]}, "role"),
            ({"messages": HELLO, "response_format": {"type": "xml"}}, "response_format"),
        ]
        done = batch([line for request, _ in bad for line in (request, GOOD[1])], status=1)
        assert essence(done.lines[1::2]) == essence([clean[1]] * len(bad))
        errors = [line["error"] for line in done.lines[::2]]
        for i, (error, (_, cause)) in enumerate(zip(errors, bad, strict=True)):
            assert error["message"].startswith(f"line {2 * i + 1}: ")
            assert cause in error["message"]
            assert (error["code"] == "context_length_exceeded") == ("context" in cause)
        assert errors[0]["message"] in done.stderr
        assert done.stderr.endswith(f"; {len(bad)} failed\n")

    def test_an_unknown_field_is_reported_once(self, batch):
        stderr = batch(numbered(3, temprature=0)).stderr
        assert re.findall(".*temprature.*", stderr) == [
            "paceline: line 1: ignoring the unknown field 'temprature'"
        ]

    def test_flags_are_defaults_that_a_line_overrides(self, batch):
        flags = ["--temperature", "0.7", "--top-k", "20", "--top-p", "0.9", "--min-p", "0.01"]
        fields = {"temperature": 0.7, "top_k": 20, "top_p": 0.9, "min_p": 0.01}
        request = {"id": 0, "prompt": "The", "max_tokens": 30}
        spelled, greedy, plain = batch([request | fields, request | {"top_k": 1}, request]).lines
        defaulted = batch([request, request | {"top_k": 1}], *flags).lines
        assert essence(defaulted) == essence([spelled, greedy])
        assert plain["choices"] != spelled["choices"] != greedy["choices"]

    def test_limit_runs_the_first_requests(self, batch, clean):
        assert essence(batch([*GOOD, b"bad"], "--limit", "2").lines) == essence(clean[:2])


class TestStreaming:
    def test_each_line_is_answered_before_the_next_is_sent(self, command, clean):
        with started(*command, "-i", "-", "-o", "-") as process:
            for request, expected in zip(GOOD, clean, strict=True):
                process.stdin.write(to_jsonl([request]))
                assert essence([next_result(process)]) == essence([expected])
            process.stdin.write(b"bad\n")
            assert "line 5" in next_result(process)["error"]["message"]
            process.stdin.close()
            assert process.wait(60) == 1

    def test_lines_that_arrive_together_share_their_steps(self, command, tmp_path):
        stats = tmp_path / "stats"
        with started(*command, "-i", "-", "--draft", "none", "--stats", stats) as process:
            for _ in range(3):
                process.stdin.write(to_jsonl(numbered(8)))
                assert [next_result(process)["id"] for _ in range(8)] == [*range(8)]
            process.stdin.close()
            assert process.wait(60) == 0
        assert json.loads(stats.read_text())["steps"] == 3 * 6

    def test_a_slow_first_request_does_not_empty_the_batch(self, batch):
        requests = [
            {"id": "slow", "prompt": "The", "max_tokens": 400},
            *numbered(300, max_tokens=2),
        ]
        flags = ["--max-seqs", "4", "--draft", "none", "--steps-per-schedule", "1"]
        lines, stats = batch(requests, *flags)
        assert [line["id"] for line in lines] == [request["id"] for request in requests]
        assert stats["steps"] == 400


class TestResume:
    def test_an_output_cut_anywhere_is_completed(self, command, files, clean):
        source, output = files
        run(*command, "-i", source, "-o", output, "--resume")
        whole = output.read_bytes()
        end = whole.index(b"\n") + 1
        cuts = [whole[:size] for size in (0, 3, end - 1, end, end + 40, len(whole) - 1, len(whole))]
        for torn in [*cuts, whole[:end] + bytes(100)]:
            output.write_bytes(torn)
            done = run(*command, "-i", source, "-o", output, "--resume")
            assert done.returncode == 0, done.stderr
            assert essence(from_jsonl(output.read_bytes())) == essence(clean)
            left = len(GOOD) - torn.count(b"\n")
            assert done.stderr.splitlines()[-1].startswith(f"{left} request")

    @pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 1)])
    def test_a_stopped_run_is_completed(self, command, batch, files, sent, status):
        source, output = files
        requests = numbered(3) + numbered(8, max_tokens=150)
        source.write_bytes(to_jsonl(requests))
        # The pipe stays open and lacks the last line, so the signal cannot come too late.
        with started(*command, "-i", "-", "-o", output, "--max-seqs", "2") as process:
            process.stdin.write(to_jsonl(requests[:-1]))
            wait_for_lines(process, output, 3)
            process.send_signal(sent)
            assert process.wait(60) == status
            assert (b"--resume" in process.stderr.read()) == (sent == signal.SIGINT)
        assert run(*command, "-i", source, "-o", output, "--resume").returncode == 0
        assert essence(from_jsonl(output.read_bytes())) == essence(batch(requests).lines)

    def test_a_disk_that_filled_up_is_reported_and_then_completed(self, command, files, clean):
        source, output = files

        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (700, 700))

        done = run(*command, "-i", source, "-o", output, preexec_fn=limit_file_size)
        assert done.returncode == 1
        assert done.stderr.endswith(f"paceline: cannot write {output}: File too large\n")
        assert run(*command, "-i", source, "-o", output, "--resume").returncode == 0
        assert essence(from_jsonl(output.read_bytes())) == essence(clean)

    def test_errors_and_the_batch_form_are_kept(self, command, files):
        source, output = files
        source.write_bytes(to_jsonl([b"bad", {"custom_id": "a", "body": GOOD[1]}, GOOD[0]]))
        run(*command, "-i", source, "-o", output, "--limit", "2")
        before = output.read_bytes()
        done = run(*command, "-i", source, "-o", output, "--resume")
        assert (done.returncode, "1 had failed" in done.stderr) == (1, True)
        assert [line["id"] for line in from_jsonl(output.read_bytes()[len(before) :])] == ["text"]

    @pytest.mark.parametrize(
        ("requests", "cause"),
        [
            (GOOD[1:], 'has the id "text", but line 1'),
            ([GOOD[0], GOOD[1] | {"id": "7"}, *GOOD[2:]], "has the id 7, but line 2"),
            ([*GOOD[:2], {"prompt": "another"}, GOOD[3]], "but line 3"),
            (GOOD[:3], "past the last request"),
        ],
    )
    def test_the_output_of_another_input_is_refused(self, command, files, clean, requests, cause):
        source, output = files
        source.write_bytes(to_jsonl(requests))
        output.write_bytes(before := to_jsonl(clean) + b'{"id":"torn')
        done = run(*command, "-i", source, "-o", output, "--resume")
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
        assert output.read_bytes() == before

    @pytest.mark.parametrize("content", [b"my notes", b"my notes\n", to_jsonl(GOOD)])
    def test_a_file_that_holds_no_results_is_refused(self, command, files, content):
        source, output = files
        output.write_bytes(content)
        done = run(*command, "-i", source, "-o", output, "--resume")
        assert (done.returncode, "is not a result" in done.stderr) == (1, True)
        assert output.read_bytes() == content


class TestFiles:
    def test_the_input_is_never_written_over(self, command, files):
        source, link = files
        link.symlink_to(source)
        for flags in (["-o", source], ["-o", link], ["--stats", link]):
            assert run(*command, "-i", source, *flags).returncode == 2
        with source.open("rb") as stdin:
            arguments = [*command, "-i", "-", "-o", source]
            assert subprocess.run(arguments, stdin=stdin, check=False).returncode == 2
        assert source.read_bytes() == to_jsonl(GOOD)

    def test_an_old_output_is_replaced_only_once_the_model_has_loaded(self, command, files, clean):
        source, output = files
        output.write_text("old\n" * 1000)
        done = run(command[0], "batch", source.parent / "absent", "-i", source, "-o", output)
        assert (done.returncode, output.read_text()) == (1, "old\n" * 1000)
        run(*command, "-i", source, "-o", output)
        assert essence(from_jsonl(output.read_bytes())) == essence(clean)

    def test_two_runs_cannot_share_an_output(self, command, files):
        source, output = files
        with started(*command, "-i", "-", "-o", output) as first:
            first.stdin.write(to_jsonl(GOOD[:1]))
            wait_for_lines(first, output, 1)
            done = run(*command, "-i", source, "-o", output, "--resume")
        assert (done.returncode, done.stderr) == (
            1,
            f"paceline: another process is writing {output}\n",
        )

    def test_a_bad_path_is_one_line_before_the_model_loads(self, command, files):
        source, output = files
        absent = source.parent / "absent" / "file"
        for flags, message in [
            (["-i", absent, "-o", output], f"cannot open {absent}: No such file or directory"),
            (["-i", source.parent, "-o", output], f"cannot read {source.parent}: Is a directory"),
            (["-i", source, "-o", absent], f"cannot open {absent}: No such file or directory"),
            (["-i", source, "--stats", absent], f"cannot open {absent}: No such file or directory"),
        ]:
            done = run(*command, *flags)
            assert (done.returncode, done.stderr) == (1, f"paceline: {message}\n")
        assert not output.exists()

    def test_a_full_disk_is_reported(self, command, files):
        done = run(*command, "-i", files[0], "-o", "/dev/full")
        assert done.returncode == 1
        assert done.stderr.endswith("paceline: cannot write /dev/full: No space left on device\n")
