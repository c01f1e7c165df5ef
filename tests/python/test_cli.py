"""The commands other than `batch`, and what all commands share."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
from tokenizers import Tokenizer

from commands import run, run_batch

COMMANDS = ["generate", "chat", "batch", "tokenize", "bench", "pull", "list", "rm"]
SAMPLING = ["--threads", "1", "--max-tokens", "12", "--seed", "3", "--ignore-eos"]


def message(role, content):
    return {"role": role, "content": content}


@pytest.fixture(scope="module")
def answer(paceline, tiny_llama):
    """What `batch` says to a prompt or to a list of messages."""

    def ask(prompt):
        request = {"prompt" if isinstance(prompt, str) else "messages": prompt}
        [choice] = run_batch(paceline, tiny_llama, [request], *SAMPLING).lines[0]["choices"]
        return choice["text"] if "text" in choice else choice["message"]["content"]

    return ask


@pytest.fixture(scope="module")
def generate(paceline, tiny_llama):
    return lambda *arguments, **options: run(
        paceline, "generate", tiny_llama, *SAMPLING, *arguments, **options
    )


def test_version(paceline):
    done = run(paceline, "--version")
    assert (done.returncode, done.stderr) == (0, "")
    assert re.fullmatch(r"paceline \d+\.\d+\.\d+\n", done.stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_the_manual_has_every_option(paceline, request, command):
    assert f"\n  {command} " in run(paceline, "--help").stdout
    done = run(paceline, command, "--help")
    assert done.returncode == 0
    assert f"paceline {command} HuggingFaceTB/" in done.stdout
    docs = request.path.parents[2] / "docs"
    manual = (docs / "commands.md").read_text() + (docs / "batch.md").read_text()
    option = re.compile(r"--[a-z][a-z-]*")
    assert set(option.findall(done.stdout)) <= set(option.findall(manual))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("generat MODEL a", "unknown command 'generat'"),
        ("generate MODEL", "PROMPT"),
        ("generate MODEL two or more", "unexpected argument 'or'"),
        ("generate MODEL a --wieghts q8", "unknown option '--wieghts'"),
        (
            "generate MODEL a --weights int3",
            "--weights must be one of f32, bf16, q8, q4, stored, not 'int3'",
        ),
        ("generate MODEL a --threads 0", "--threads must be from 1"),
        ("generate MODEL a --max-tokens 4294967298", "--max-tokens must be an integer"),
        ("generate MODEL a --temperature -1", "--temperature must be from 0"),
        ("generate MODEL a --raw --system b", "--system"),
        ("generate MODEL a --isa z80", "z80"),
        ("chat MODEL --kv-memory lots", "--kv-memory must be a size"),
        ("chat MODEL --kv-memory 1GiB --kv-tokens 64", "kv"),
        ("batch MODEL", "--input"),
        ("batch MODEL -i - --resume", "--resume needs -o"),
        ("bench MODEL --device abacus", "--device must be one of cpu, cuda"),
    ],
)
def test_a_wrong_call_is_one_line_and_status_2(paceline, tiny_llama, arguments, cause):
    done = run(paceline, *(tiny_llama if word == "MODEL" else word for word in arguments.split()))
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert line.startswith("paceline: ")
    assert cause in line


def test_no_command_is_a_wrong_call_that_lists_them(paceline):
    done = run(paceline)
    assert done.returncode == 2
    assert all(command in done.stderr for command in COMMANDS)


@pytest.mark.parametrize("command", [["generate", "a"], ["chat"], ["batch", "-i", "-"]])
def test_a_cut_model_is_one_line_and_status_1(paceline, tiny_llama, tmp_path, command):
    weights = shutil.copytree(tiny_llama, tmp_path / "model") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    done = run(paceline, command[0], weights.parent, *command[1:])
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    assert str(weights) in line


def test_generate_prints_what_batch_answers(generate, answer):
    done = generate("Hello é", "--system", "Be brief")
    assert done.returncode == 0
    assert done.stdout == answer([message("system", "Be brief"), message("user", "Hello é")]) + "\n"
    assert re.search(r"\d+ prompt tokens in .* 12 generated.*; max_tokens; seed 3\n$", done.stderr)
    for prompt in ("Hello é", "", "chat", "[a,b]", "{}", "- item"):
        assert generate("--raw", prompt).stdout == answer(prompt) + "\n"
    assert generate("--raw", "--", "--help").stdout == answer("--help") + "\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_generate_reads_standard_input(generate, answer, encoding):
    done = generate("-", stdin="Two\nlines é".encode(encoding))
    assert done.stdout == answer([message("user", "Two\nlines é")]) + "\n"


def test_generate_ends_at_the_first_of_several_stops(generate, answer):
    whole = answer("The")
    stop = re.findall("[a-zA-Z]", whole)[-1]
    done = generate("--raw", "--stop", stop, "--stop", "never said", "The")
    assert done.stdout == whole[: whole.index(stop)] + "\n"


def test_a_prompt_over_the_context_fails(generate):
    done = generate("x " * 40, "--max-model-len", "32")
    assert (done.returncode, done.stdout) == (1, "")
    assert "maximum context length is 32 tokens" in done.stderr


def test_a_chat_template_replaces_the_models(generate, answer, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text("Q: {{ messages[0].content }} A:", encoding="utf-8-sig")
    assert generate("Why", "--chat-template", template).stdout == answer("Q: Why A:") + "\n"
    done = generate("Why", "--chat-template", tmp_path / "absent")
    assert (done.returncode, "absent" in done.stderr) == (1, True)


def test_a_later_option_replaces_an_earlier_one(generate):
    assert " 2 generated" in generate("Hello", "--max-tokens", "2").stderr


def test_chat_remembers_until_it_is_cleared(paceline, tiny_llama, answer):
    turns = "One\r\n\nTwo\n/clear\nOne\n/exit\nNever\n"
    done = run(paceline, "chat", tiny_llama, *SAMPLING, "--system", "S", stdin=turns)
    history = [message("system", "S"), message("user", "One")]
    first = answer(history)
    second = answer([*history, message("assistant", first), message("user", "Two")])
    assert (done.returncode, done.stdout) == (0, f"{first}\n{second}\n{first}\n")


def test_chat_goes_on_after_a_turn_that_fails(paceline, tiny_llama, answer):
    turns = b"x " * 600 + b"\na\xff\nOne\n"
    done = run(paceline, "chat", tiny_llama, *SAMPLING, stdin=turns)
    assert (done.returncode, done.stdout) == (1, answer([message("user", "One")]) + "\n")
    assert "/clear" in done.stderr
    assert "UTF-8" in done.stderr


def test_ctrl_c_ends_an_answer_and_not_the_chat(paceline, tiny_llama, tmp_path):
    # A context so long that the answer cannot end by itself.
    config = shutil.copytree(tiny_llama, tmp_path / "model") / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 10**5})
    )
    arguments = [paceline, "chat", config.parent, "--threads", "1", "--ignore-eos"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(arguments, bufsize=0, **pipes) as process:
        try:
            process.stdin.write(b"Hello\n")
            process.stdout.read(1)
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate(b"/exit\n", timeout=60)
        finally:
            process.kill()
    assert (process.returncode, b"; cancelled;" in stderr) == (0, True)


def test_a_terminal_is_shown_control_characters_and_obeys_none(paceline, tiny_llama):
    reader, terminal = pty.openpty()
    arguments = [paceline, "batch", tiny_llama, "-i", "-", "--format", "text", *SAMPLING]
    request = json.dumps({"prompt": "a\x1b[2Jb"}).encode()
    subprocess.run(arguments, input=request, stdout=terminal, check=True)
    shown = os.read(reader, 4096)
    os.close(terminal)
    os.close(reader)
    assert shown.startswith(b"> a^[[2Jb")


@pytest.mark.parametrize("text", ["", "The quick é😀\r\n", "\ufeffa<|im_end|>b", "a\0b"])
def test_tokenize_gives_the_ids_of_the_exact_bytes(paceline, tiny_llama, text):
    done = run(paceline, "tokenize", tiny_llama, "--threads", "1", stdin=text)
    reference = Tokenizer.from_file(str(tiny_llama / "tokenizer.json"))
    assert json.loads(done.stdout) == reference.encode(text, add_special_tokens=False).ids


@pytest.mark.parametrize("command", [["tokenize"], ["generate", "-"]])
def test_bad_utf8_on_standard_input_is_named(paceline, tiny_llama, command):
    done = run(paceline, command[0], tiny_llama, *command[1:], stdin=b"a\xff\xe2")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "paceline: standard input is not valid UTF-8: byte 0xFF at offset 1\n"
