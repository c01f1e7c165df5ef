"""What release 0.1 offered is still there, and what it wrote still loads and resumes.

record_release.py made recorded/release-0.1 from that release. A failure here is a broken promise:
mend the code, and leave the record.
"""

import csv
import json
import re

import pytest

from commands import from_jsonl, run, run_batch
from paceline import LLM
from paceline.train.main import main as train
from release_files import HEADS, JOBS, RELEASE, first_guesses, make_target, write_described
from release_surface import COMMANDS, python_names, result_fields
from served import CHAT, COMPLETIONS, HELLO, RESPONSES
from server_process import ServerProcess


def recorded(name):
    text = (RELEASE / name).read_text()
    return json.loads(text) if name.endswith(".json") else set(text.splitlines())


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    return make_target(tmp_path_factory.mktemp("target"))


def released_head(name, folder):
    files = recorded(f"{name}.json")
    guesses = files.pop("guesses")
    return write_described(files, folder), guesses


@pytest.mark.parametrize("name", HEADS)
def test_its_heads_load_and_guess_the_same(build_dir, paceline, target, tmp_path, name):
    head, guesses = released_head(name, tmp_path)
    # A feature may round to the other neighbour in bf16.
    wanted = [pytest.approx(dict(node), abs=0.02) for node in guesses]
    assert first_guesses(build_dir, target, head) == wanted

    request = {"prompt": "The fox", "max_tokens": 20, "seed": 1, "ignore_eos": True}
    (plain,), _ = run_batch(paceline, target, [request], "--draft", "none")
    (line,), stats = run_batch(paceline, target, [request], "--draft", head, "--draft-tokens", 3)
    assert line["choices"] == plain["choices"]
    assert stats["drafted_tokens"] > 0


@pytest.mark.parametrize("name", HEADS)
def test_its_training_resumes(small_and_untimed, target, tmp_path, capsys, name):
    head, _ = released_head(name, tmp_path / "head")
    before = json.loads((head / "training.json").read_text())
    (tmp_path / "prompts").write_text("The fox\nThe dog\n")
    flags = ["--prompts", tmp_path / "prompts", "--data", head / "data", "--threads", 1]
    assert (
        train(list(map(str, [target, *HEADS[name], "--output", head, "--minutes", 1, *flags]))) == 0
    )
    assert f"resuming from step {before['steps']}" in capsys.readouterr().err
    after = json.loads((head / "training.json").read_text())
    assert after["steps"] > before["steps"]
    assert after["curve"][: len(before["curve"])] == before["curve"]


def records_of(path):
    """What tells a file's results apart, and the names of their columns."""
    if path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8") as file:
            return [(row["Id"], list(row)) for row in csv.DictReader(file)]
    keys = ("Id", "custom_id", "id")
    return [next(row[key] for key in keys if key in row) for row in from_jsonl(path.read_bytes())]


@pytest.mark.parametrize("name", JOBS)
def test_its_partial_results_resume(paceline, target, tmp_path, name):
    source, flags = JOBS[name]
    whole = (RELEASE / name).read_bytes()
    # The last of the six results is missing, and the one before it is torn.
    fifth = re.search(rb'(?m)^(5,|\{"Id":"5"|\{"id":"request-5)', whole).start()
    output, stats = tmp_path / name, tmp_path / "stats"
    output.write_bytes(whole[: fifth + 9])
    files = ["-i", RELEASE / source, "-o", output, "--stats", stats]
    done = run(paceline, "batch", target, *files, *flags, "--resume")
    assert done.returncode == 1, "the kept error still counts"
    assert output.read_bytes().startswith(whole[:fifth]), done.stderr
    assert records_of(output) == records_of(RELEASE / name)
    assert sum(json.loads(stats.read_text())["finish_details"].values()) == 2


@pytest.mark.parametrize("command", COMMANDS)
def test_its_flags_are_taken(paceline, tmp_path, command):
    """A wrong call ends with 2. These get as far as the model, which is an empty folder."""
    model, file = tmp_path / "no model", tmp_path / "file"
    model.mkdir()
    file.write_text('{"type": "object"}')
    words = {"N": 64, "X": 0.5, "SIZE": "1GiB", "LIST": "none", "NAME": "reference"}
    words |= {"TEXT": "{type}", "KEY": "secret", "HOST": "127.0.0.1"}
    needed = {"generate": ["hi"], "batch": ["-i", file]}.get(command, [])

    def call(flag, *values):
        is_output = flag in ("-o", "--output", "--stats")
        given = words | {"FILE": tmp_path / "out" if is_output else file}
        partner = {"--system-file": ["--prompt", "{type}"], "--resume": ["-o", tmp_path / "out"]}
        partner["--json-schema"] = partner["--system-file"]
        arguments = [*needed, *partner.get(flag, []), flag, *(given.get(v, v) for v in values)]
        return run(paceline, command, model, *arguments)

    assert call("--no-such-flag").returncode == 2
    for flag in recorded("flags.json")[command]:
        done = call(*flag.split())
        if flag in ("-h", "--help"):
            assert done.returncode == 0
        else:
            assert done.returncode == 1 or "no CUDA back end" in done.stderr, (flag, done.stderr)


def test_its_version_flag(paceline):
    assert re.search(r"\d+\.\d+", run(paceline, "--version").stdout)


def test_its_routes_give_its_fields(paceline, tmp_path):
    assert recorded("result_fields.txt") - result_fields(paceline, tmp_path) == set()


TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
BEAMS = {"num_beams": 2, "num_beam_groups": 2, "diversity_penalty": 1.0, "length_penalty": 0.5}
# Fields that go together, with values that they must take.
COMMON_FIELDS = [
    {"max_tokens": 2, "max_completion_tokens": 2, "min_tokens": 1, "ignore_eos": True},
    {"stop": ["a"], "stop_token_ids": [5], "include_stop_str_in_output": True},
    {"n": 2, "seed": 1, "temperature": 0.5, "top_k": 3, "top_k_ties": "exact"},
    {"top_p": 0.5, "min_p": 0.1, "logit_bias": {"5": 1}, "no_repeat_ngram_size": 2},
    {"repetition_penalty": 1.1, "presence_penalty": 0.5, "frequency_penalty": 0.5},
    BEAMS | {"early_stopping": "never"},
    {"return_token_ids": True, "draft_tokens": 1, "cache_salt": "a", "model": "any"},
    {"prediction": {"type": "content", "content": "a"}, "stream": False},
    {"stream": True, "stream_options": {"include_usage": True, "include_drafted": True}},
    {"response_format": {"type": "json_object"}},
    {"response_format": {"type": "json_schema", "json_schema": {"schema": {}}}},
    {"guided_json": {"type": "object"}},
    {"guided_regex": "a+"},
    {"guided_choice": ["a"]},
    *({"structured_outputs": form} for form in ({"json": {}}, {"regex": "a"}, {"choice": ["a"]})),
    {"structured_outputs": {"json_object": True}},
]
REQUEST_FIELDS = {
    COMPLETIONS: ({"prompt": "a"}, [*COMMON_FIELDS, {"prompt": [5], "echo": True, "logprobs": 1}]),
    CHAT: (
        {"messages": HELLO},
        [
            *COMMON_FIELDS,
            {"messages": HELLO, "logprobs": True, "top_logprobs": 1},
            {"chat_template_kwargs": {"a": 1}, "parse_special_tokens": True},
            {"continue_final_message": True, "add_generation_prompt": False},
            {"tools": TOOLS, "tool_choice": "none", "parallel_tool_calls": False},
            {"tools": TOOLS, "tool_prompt": False},
        ],
    ),
    RESPONSES: (
        {"input": "a"},
        [
            {"input": HELLO, "instructions": "a", "max_output_tokens": 2, "top_logprobs": 1},
            {"include": ["message.output_text.logprobs"], "seed": 1, "top_k": 2},
            {"temperature": 0.5, "top_p": 0.5, "tools": TOOLS, "tool_choice": "none"},
        ],
    ),
    "/tokenize": ({}, [{"prompt": "a", "add_special_tokens": False, "return_token_strs": True}]),
    "/detokenize": ({}, [{"tokens": [5]}]),
}
IGNORED_FIELDS = """id user metadata store service_tier safety_identifier prompt_cache_key
    prompt_cache_retention request_id priority cache_prompt"""


@pytest.mark.parametrize("route", REQUEST_FIELDS)
def test_its_request_fields_are_read(paceline, tiny_llama, route):
    """An unknown field is ignored, so one that is read shows by refusing a senseless value."""
    base, groups = REQUEST_FIELDS[route]
    with ServerProcess(paceline, tiny_llama, "--threads", 1) as server:
        for fields in groups:
            body = base | {"max_tokens": 2} | fields
            response, data = server.call(route, body)
            assert response.status == 200, (fields, data)
            for name in fields:
                response, data = server.call(route, body | {name: [[{}]]})
                assert (response.status, name in data.decode()) == (400, True), (name, data)


def test_its_harmless_fields_pass_without_a_warning(paceline, tiny_llama):
    values = {"metadata": {}, "store": False, "priority": 0, "cache_prompt": True}
    fields = {name: values.get(name, "auto") for name in IGNORED_FIELDS.split()}
    request = {"prompt": "a", "max_tokens": 1, **fields, "misspelt": 1}
    warnings = run_batch(paceline, tiny_llama, [request]).stderr
    assert re.findall(rf"\b({'|'.join([*fields, 'misspelt'])})\b", warnings) == ["misspelt"]


def test_its_python_names_exist():
    assert recorded("python_names.txt") - python_names() == set()


def test_llm_takes_its_options_in_both_spellings(tiny_llama):
    ours = {"weights": "f32", "kv_type": "f32", "max_model_len": 99, "kv_tokens": 256, "seed": 1}
    ours |= {"max_seqs": 2, "max_batch_tokens": 9, "prefix_cache": False, "steps_per_schedule": 2}
    ours |= {"draft": "lookup", "draft_tokens": 2, "device": "cpu", "threads": 1}
    ours |= {"isa": "reference", "chat_template": "{{ messages[0].content }}"}
    vllms = {"max_num_seqs": 2, "max_num_batched_tokens": 9, "enable_prefix_caching": False}
    vllms |= {"dtype": "float32", "gpu_memory_utilization": 0.5, "enforce_eager": True}
    vllms |= {"trust_remote_code": False, "disable_log_stats": True}
    for options in (ours, vllms | {"max_model_len": 99, "kv_memory": "1MiB"}):
        with LLM(tiny_llama, **options) as llm:
            assert llm.max_model_len == 99
