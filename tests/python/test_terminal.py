"""`paceline chat` and completion, as a person meets them: in a terminal."""

import os
import re
import shlex
import shutil
from contextlib import contextmanager

import pytest

from commands import run_batch
from terminal import Terminal
from word_scripts import make_word_script_model

FLAGS = ["--threads", 1, "--max-tokens", 8, "--seed", 3, "--ignore-eos"]
BASH = ["bash", "--norc", "--noprofile"]
# A template that fails tells what it was given, so the terminal shows each message as it arrived.
ECHO = """{% set said = messages[-1].content %}
{{ raise_exception('got ' ~ said | length ~ ' ' ~ said[-24:] | tojson ~ '.') }}"""


class Chat:
    def __init__(self, terminal):
        self.terminal = terminal
        terminal.wait_for_ending("\n>")

    def send(self, *keys):
        """Returns what is printed up to the next prompt."""
        before = self.terminal.screen()
        self.terminal.press(*keys or ["Enter"])
        after = self.terminal.wait_until(
            lambda screen: screen != before and screen.endswith("\n\n>")
        )
        return after.removesuffix("\n\n>").rpartition("\n>")[2].partition("\n")[2]

    def say(self, text):
        self.terminal.type(text)
        self.terminal.wait_for_ending(text)
        return self.send()


@pytest.fixture
def open_chat(paceline, tmp_path_factory, tmp_path):
    @contextmanager
    def open_chat(model, *flags, **variables):
        # This shell mends no terminal, so what `stty` then prints is what the chat left.
        command = shlex.join(map(str, [paceline, "chat", model, *flags]))
        script = f"trap : INT; stty -g; {command}; echo status $?; stty -g; exec cat"
        folder = tmp_path_factory.mktemp("terminal")
        with Terminal(folder, "sh", "-c", script, HOME=tmp_path, **variables) as terminal:
            yield Chat(terminal)

    return open_chat


@pytest.fixture
def echo(open_chat, long_llama, tmp_path):
    (tmp_path / "echo.jinja").write_text(ECHO)
    return lambda **variables: open_chat(
        long_llama, *FLAGS, "--chat-template", tmp_path / "echo.jinja", **variables
    )


def ended_with(terminal, status):
    """And left the terminal's modes as it found them."""
    screen = terminal.wait_until(lambda screen: re.search(r"status \d+\n\S+$", screen))
    lines = screen.splitlines()
    return lines[-2].endswith(f"status {status}") and lines[-1] == lines[0]


def test_keys_edit_the_message_in_any_locale_and_history_outlasts_the_chat(echo, tmp_path):
    with echo(LC_ALL="C") as chat:
        chat.terminal.type("cfé 😀x")
        chat.terminal.press("BSpace", "Home", "Right", "a", "End", "!", "Left", "Left")
        chat.terminal.wait_for_ending("!")
        assert 'got 7 "café 😀!".' in chat.send()
        chat.terminal.press("one", "M-Enter", "two")
        chat.terminal.wait_for_ending("two")
        assert r'got 7 "one\ntwo".' in chat.send()
    with echo() as chat:
        chat.terminal.press("Up")
        chat.terminal.wait_for_ending("two")
        assert r'got 7 "one\ntwo".' in chat.send()
    assert (tmp_path / ".local/state/paceline/history").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("marked", [True, False])
def test_a_paste_is_one_whole_message(echo, marked):
    with echo() as chat:
        for text, ending in [
            ("one\n\ttwo\n\nthree", r'"one\n\ttwo\n\nthree"'),
            ("é" * 6000 + "z", 'z"'),
        ]:
            chat.terminal.paste(text, marked)
            chat.terminal.wait_for_ending(text[-1])
            told = chat.terminal.screen().count("got ")
            chat.send()
            *earlier, last = chat.terminal.screen().split("got ")[1:]
            assert len(earlier) <= told
            assert re.match(rf"{len(text)} .*{re.escape(ending)}\.", last)


def test_what_is_pasted_during_an_answer_is_kept_whole(open_chat, long_llama, tmp_path):
    template = tmp_path / "later.jinja"
    template.write_text(f"{{% if messages[2] %}}{ECHO}{{% endif %}}{{{{ messages[0].content }}}}")
    with open_chat(long_llama, *FLAGS, "--max-tokens", 3000, "--chat-template", template) as chat:
        chat.terminal.type("Go")
        chat.terminal.wait_for_ending("Go")
        chat.terminal.press("Enter")
        chat.terminal.wait_until(lambda screen: not screen.endswith("> Go"))
        chat.terminal.paste("y" * 6000 + "z")
        chat.terminal.wait_for_ending("yyyyz")
        chat.send()
        assert "got 6001 " in chat.terminal.screen()


def test_ctrl_c_stops_an_answer_or_drops_a_line_and_never_the_chat(open_chat, long_llama):
    with open_chat(long_llama, "--threads", 1, "--ignore-eos", "--temperature", 0) as chat:
        terminal = chat.terminal
        terminal.type("never sent")
        chat.send("C-c")
        assert "Ctrl-D leaves" in chat.send("C-c")
        assert "prompt tokens" not in terminal.screen()
        terminal.type("Go")
        terminal.wait_for_ending("Go")
        terminal.press("Enter")
        terminal.wait_until(lambda screen: not screen.endswith("> Go"))
        terminal.press("C-c")
        assert "; cancelled;" in terminal.wait_for_ending("\n\n>")
        terminal.press("C-d")
        assert ended_with(terminal, 0)


def test_commands_change_what_the_model_is_sent(open_chat, paceline, tiny_llama):
    def prompt_tokens(*turns):
        messages = [{"role": role, "content": content} for role, content in turns]
        [line] = run_batch(paceline, tiny_llama, [{"messages": messages}], *FLAGS).lines
        return f"\n{line['usage']['prompt_tokens']} prompt tokens"

    with open_chat(tiny_llama, *FLAGS) as chat:
        assert all(f"/{name}" in chat.say("/help") for name in ("clear", "system", "think", "bye"))
        assert "no command '/halp'" in chat.say("/halp")
        assert "/think takes" in chat.say("/think hard")
        chat.say("/system Be brief")
        assert chat.say("/system") == "Be brief"
        chat.say("/etc/hosts is odd")
        screen = chat.terminal.screen()
        assert prompt_tokens(("system", "Be brief"), ("user", "/etc/hosts is odd")) in screen
        for line in ("/clear", "/system off", "Hi"):
            chat.say(line)
        assert prompt_tokens(("user", "Hi")) in chat.terminal.screen()[len(screen) :]
        chat.terminal.press("/bye", "Enter")
        assert ended_with(chat.terminal, 1)


def test_reasoning_is_dimmed_and_can_be_switched_off(open_chat, tmp_path):
    script = ["<think>", "Hm.", "</think>", "Sure."]
    model = make_word_script_model(tmp_path / "model", {"<cue>": script})
    template = tmp_path / "thinking.jinja"
    template.write_text(
        "{% for message in messages %}{{ message.content }}{% endfor %}"
        "{% if enable_thinking is false %}<think></think>{% endif %}"
    )
    with open_chat(model, "--threads", 1, "--chat-template", template) as chat:
        assert chat.say("<cue>").startswith("Hm.\n\nSure.\n")
        assert re.search(
            r"\x1b\[2mHm\.\s*\x1b\[0m[^\n]*\s*Sure\.", chat.terminal.screen(styled=True)
        )
        assert chat.say("/think") == "Thinking: off."
        assert chat.say("<cue>").startswith("Sure.\n")
        chat.say("/think on")
        assert chat.say("<cue>").startswith("Hm.")


def test_a_signal_that_ends_the_chat_mends_the_terminal(paceline, tmp_path):
    # The chat waits for this file's writer after it has taken the terminal, as for a download.
    model = tmp_path / "model"
    model.mkdir()
    command = f"{paceline} chat {model}"
    script = (
        f"mkfifo model/config.json; trap : INT; stty -g; {command}; echo status $?; stty -g; cat"
    )
    with Terminal(tmp_path, "sh", "-c", script) as terminal:
        terminal.wait_until(lambda screen: screen)
        with (model / "config.json").open("w"):
            terminal.press("C-c")
            assert ended_with(terminal, 130)


SHELLS = {
    "bash": (BASH, "PS1='$ '; source <(paceline completion bash)"),
    "zsh": (
        ["zsh", "-f"],
        "PS1='$ '; autoload compinit; compinit -u; source <(paceline completion zsh)",
    ),
    "fish": (
        ["fish", "--no-config"],
        "function fish_prompt; echo '$ '; end; set fish_autosuggestion_enabled 0;"
        "paceline completion fish | source",
    ),
}


@pytest.mark.parametrize(
    "shell", ["bash", *(pytest.param(name, marks=pytest.mark.may_skip) for name in ("zsh", "fish"))]
)
def test_a_shell_completes_commands_flags_values_models_and_files(paceline, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    snapshot = tmp_path / "hub" / "models--owner--tiny" / "snapshots" / "0"
    snapshot.mkdir(parents=True)
    (snapshot / "tiny-Q4_K_M.gguf").touch()
    (tmp_path / "requests.jsonl").touch()
    command, setup = SHELLS[shell]
    path = f"{paceline.parent}:{os.environ['PATH']}"
    with Terminal(tmp_path, *command, PATH=path, HF_HUB_CACHE=tmp_path / "hub") as terminal:
        terminal.type(f"{setup}; clear\n")
        terminal.wait_until(lambda screen: screen.splitlines()[-1:] == ["$"])
        line = "$"
        for typed, finished in [
            ("paceline bat", "paceline batch"),
            ("owner/tiny:Q", "owner/tiny:Q4_K_M"),
            ("--weig", "--weights"),
            ("st", "stored"),
            ("-i req", "-i requests.jsonl"),
        ]:
            terminal.type(f"{typed}\t")
            terminal.wait_for_ending(line := f"{line} {finished}")
