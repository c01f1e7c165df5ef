"""Other ways to give options: a config file and vLLM's flags. And what a slip is met with."""

import json
import re
import shlex

import jsonschema
import pytest

from commands import run
from server_process import ServerProcess

SAMPLING = ["--threads", 1, "--max-tokens", 12, "--seed", 3, "--ignore-eos"]


def outcome(done):
    """The answer, the line about the engine and the prompt's length."""
    assert done.returncode == 0, done.stderr
    loaded, closing = done.stderr.splitlines()
    return done.stdout, loaded, closing.split()[0]


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "paceline.toml").write_bytes(text.encode(encoding))
        return ["--config", tmp_path / "paceline.toml"]

    return write


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_config_file_does_what_its_flags_do(paceline, tiny_llama, config, encoding, newline):
    text = f"""model = '{tiny_llama}'
        threads = 1
        max_tokens = 12  # Underscores will do.
        port = 1  # Only serve has this.
        temperature = 0.1
        kv-tokens = 640
        ignore-eos = true
        prefix-cache = false
        draft = ["none"]
        template-date = 2026-01-02
        stop = ["a", "e", "i"]
        [generate]
        temperature = 1.5
        system = "Rule #1, and\\nrule é"
        [chat]
        max-tokens = 1""".replace("\n", newline)
    flags = [*SAMPLING, "--temperature", 1.5, "--kv-tokens", 640, "--draft", "none"]
    flags += ["--system", "Rule #1, and\nrule é"]
    own = ["Hi", "--seed", 3, "--stop", "never said"]
    expected = outcome(run(paceline, "generate", tiny_llama, "Hi", *flags))
    assert outcome(run(paceline, "generate", *own, *config(text, encoding))) == expected
    overridden = run(paceline, "generate", "--max-tokens", 2, *config(text), tiny_llama, *own)
    assert " 2 generated" in overridden.stderr


def test_a_config_file_names_the_models_of_a_server(paceline, tiny_llama, config):
    text = f"[serve]\nmodel = ['{tiny_llama}', '{tiny_llama}']\nserved-model-name = ['a', 'b']"
    with ServerProcess(paceline, "{}={}".format(*config(text)), "--threads", 1) as server:
        assert [model["id"] for model in server.json("/v1/models")["data"]] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nthraeds = 1", ":2: 'thraeds' is not an option of chat; did you mean --threads?"),
        ("threads = 0", ":1: --threads must be from 1"),
        ("threads = 'many'", ":1: --threads must be an integer"),
        ("threads = [1, 2]", "'threads' must be one string or number"),
        ("ignore-eos = 'no'", "'ignore-eos' must be true or false"),
        ("[batch]\nport = 1", ":2: 'port' is not an option of batch; it is for serve"),
        ("[sreve]", "'sreve' is not a command; did you mean serve?"),
        ("threads: 1", ":1: expected TOML"),
        ("model = ['a', 'b']", "chat takes one model, but is given 2"),
        ("", "MODEL is required"),
    ],
)
def test_a_wrong_config_file_is_named_with_its_line(paceline, config, text, cause):
    model = [] if "model" in cause.lower() else ["unused"]
    done = run(paceline, "chat", *model, *config(text))
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert cause in line


def test_the_example_config_file_is_taken(paceline, request):
    example = request.path.parents[2] / "examples" / "paceline.toml"
    done = run(paceline, "chat", "no-such-model", "--config", example)
    assert (done.returncode, "no-such-model" in done.stderr) == (1, True)


def test_batch_never_writes_over_its_config_file(paceline, tiny_llama, config):
    flag, path = config("threads = 1")
    done = run(paceline, "batch", tiny_llama, "-i", "-", "-o", path, flag, path)
    assert (done.returncode, path.read_text()) == (2, "threads = 1")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("--dtype half --kv-cache-dtype fp8", "--weights bf16 --kv-type q8"),
        ("--weights q4 --dtype float32", "--weights f32"),
        ("--dtype float32 --weights q4 --revision v2", "--weights q4"),
        ("--kv-cache-memory-bytes 1M --no-enable-prefix-caching", "--kv-memory 1M"),
        ("--max-num-seqs 200 --max-num-batched-tokens 4", "--max-seqs 200"),
        ("--gpu-memory-utilization 0.9 --enforce-eager --tensor-parallel-size 1", ""),
        ("--enable-auto-tool-choice --tool-call-parser hermes --enable-prefix-caching", ""),
    ],
)
def test_vllms_flags_are_ours_by_other_names(paceline, tiny_llama, theirs, ours):
    aliased = run(paceline, "generate", "--model", tiny_llama, "Hi", *SAMPLING, *theirs.split())
    plain = run(paceline, "generate", tiny_llama, "Hi", *SAMPLING, *ours.split())
    assert outcome(aliased) == outcome(plain)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("serve M --wieghts q8", "did you mean --weights?"),
        ("chat M --temp=1", "did you mean --temperature?"),
        ("chat M --max_model_len 9", "did you mean --max-model-len?"),
        ("chat M --ctx-size 9", "did you mean --max-model-len?"),
        ("chat M --port 9", "it is for serve"),
        ("chat M --zebra", "unknown option '--zebra' (see"),
        ("run M", "did you mean chat?"),
        ("sevre M", "did you mean serve?"),
        ("serve M --tensor-parallel-size 2", "--tensor-parallel-size must be"),
        ("serve M --min-tokens 5 --max-tokens 4", "min_tokens must be from 0 to 4"),
    ],
)
def test_a_slip_is_met_with_advice(paceline, arguments, advice):
    done = run(paceline, *shlex.split(arguments))
    assert (done.returncode, advice in done.stderr) == (2, True), done.stderr


def test_generate_and_batch_take_the_same_system_message_and_schema(paceline, tiny_llama, tmp_path):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    (tmp_path / "schema.json").write_text(json.dumps(schema | {"additionalProperties": False}))
    (tmp_path / "rules.txt").write_text("Be brief")
    (tmp_path / "rows.csv").write_text("Body\nHi\n")
    flags = ["--threads", 1, "--seed", 1, "--json-schema", tmp_path / "schema.json"]
    table = ["batch", tiny_llama, "-i", tmp_path / "rows.csv", "--prompt", "{Body}"]
    systems = (["--system", "Be brief"], ["--system-file", tmp_path / "rules.txt"], [])
    for command in (table, ["generate", tiny_llama, "Hi"]):
        runs = [run(paceline, *command, *flags, *system) for system in systems]
        text, file, none = (re.search(r"(\d+) prompt tokens", done.stderr)[1] for done in runs)
        assert text == file != none
    jsonschema.validate(json.loads(runs[0].stdout), schema)
