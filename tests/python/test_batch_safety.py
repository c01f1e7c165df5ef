"""A batch job loses no finished work, to a signal or to a mistake, and never mixes two jobs."""

import json
import shutil
import signal
import subprocess
from datetime import UTC, datetime

import pytest

from commands import from_jsonl, run, to_jsonl
from paceline import Tokenizer

FLAGS = ["--threads", 1, "--seed", 1, "--ignore-eos"]
QUICK = [{"id": i, "prompt": f"Count from {i}:", "max_tokens": 4} for i in range(20)]
# With `long_llama` it takes minutes, unless it is given a limit.
SLOW = {"id": "slow", "prompt": "hi"}


class Folder:
    """A job's files, and runs of it."""

    def __init__(self, paceline, model, path):
        self.paceline, self.model, self.path = paceline, model, path
        self.source, self.output = path / "in.jsonl", path / "out.jsonl"
        self.held = path / "out.jsonl.held"
        self.source.write_bytes(to_jsonl(QUICK[:3]))

    def command(self, *flags, model=None):
        files = ["-i", self.source, "-o", self.output]
        return [*map(str, [self.paceline, "batch", model or self.model, *files, *FLAGS, *flags])]

    def run(self, *flags, status=0, model=None, stdin=b""):
        done = run(*self.command(*flags, model=model), stdin=stdin)
        assert done.returncode == status, done.stderr
        return done.stderr

    def refuses(self, *flags, status=1, model=None):
        """Returns the one line of complaint, having checked that no file changed."""
        before = self.files()
        [complaint] = self.run(*flags, status=status, model=model).splitlines()
        assert self.files() == before
        return complaint

    def files(self):
        return {path.name: path.read_bytes() for path in self.path.iterdir() if path.is_file()}

    def answers(self):
        lines = from_jsonl(self.output.read_bytes())
        return [(line["id"], line["choices"][0]["text"]) for line in lines]

    def stop_behind_the_slow_one(self, sent, *flags):
        with subprocess.Popen(self.command(*flags), stderr=subprocess.PIPE, text=True) as process:
            try:
                while not self.held.exists() or self.held.read_bytes().count(b"\n") < len(QUICK):
                    with pytest.raises(subprocess.TimeoutExpired):
                        process.wait(0.01)
            finally:
                process.send_signal(sent)
            return process.communicate()[1]


@pytest.fixture
def job(paceline, long_llama, tmp_path):
    return Folder(paceline, long_llama, tmp_path)


def ran(stderr):
    return int(stderr.splitlines()[-1].split()[0])


class TestStopping:
    @pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    def test_results_behind_a_slow_request_survive(self, job, sent):
        job.source.write_bytes(to_jsonl([SLOW, *QUICK]))
        said = job.stop_behind_the_slow_one(sent)
        assert ("result 0, with 20 later ones kept" in said) == (sent == signal.SIGINT)
        assert job.output.read_bytes() == b""
        assert "--seed" in job.refuses("--resume", "--seed", 2)

        # A request that has no answer yet may change, and so may one whose answer is only held.
        changed = QUICK[-1] | {"prompt": "Another"}
        job.source.write_bytes(to_jsonl([SLOW | {"max_tokens": 30}, *QUICK[:-1], changed]))
        assert ran(job.run("--resume")) == 2
        assert not job.held.exists()
        resumed = job.answers()
        job.run()
        assert resumed == job.answers()

    def test_a_stream_gets_them_behind_an_error_for_the_slow_one(self, job):
        job.source.write_bytes(to_jsonl([QUICK[0] | {"max_tokens": 9}, SLOW, QUICK[1], SLOW]))
        command = job.command("-o", "-", "--draft", "none")
        with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
            first = process.stdout.readline()
            process.send_signal(signal.SIGINT)
            lines = from_jsonl(first + process.stdout.read())
        assert [(line["id"], "choices" in line) for line in lines] == [
            (0, True),
            ("slow", False),
            (1, True),
        ]
        assert "interrupted" in lines[1]["error"]["message"]

    def test_the_figures_of_a_stopped_run_say_so(self, job):
        job.source.write_bytes(to_jsonl([SLOW, *QUICK]))
        job.stop_behind_the_slow_one(signal.SIGINT, "--stats", job.path / "stats")
        assert json.loads((job.path / "stats").read_text())["interrupted"] is True


class TestMistakes:
    def test_each_replaced_output_is_moved_aside_and_can_be_resumed(self, job):
        assert "moved" not in job.run("--limit", 2)
        first = job.output.read_bytes()
        assert f"moved the old {job.output} to {job.output}.old\n" in job.run("--seed", 2)
        second = job.output.read_bytes()
        job.run("--seed", 3)
        assert [job.files()[f"out.jsonl.{end}"] for end in ("old", "old2")] == [first, second]
        assert "--seed 1, not 3" in job.refuses("-o", f"{job.output}.old", "--resume", "--seed", 3)
        assert ran(job.run("-o", f"{job.output}.old", "--resume")) == 1

    def test_held_results_are_moved_aside_too(self, job):
        job.source.write_bytes(to_jsonl([SLOW, *QUICK]))
        job.stop_behind_the_slow_one(signal.SIGKILL)
        job.source.write_bytes(to_jsonl([SLOW | {"max_tokens": 1}, *QUICK]))
        assert ran(job.run()) == 21
        assert ran(job.run("-o", f"{job.output}.old", "--resume")) == 1

    def test_an_output_keeps_its_link_and_its_privacy(self, job):
        real = job.path / "real"
        real.write_text("old")
        real.chmod(0o600)
        job.output.symlink_to(real)
        job.run()
        assert job.output.is_symlink()
        modes = {path.name: path.stat().st_mode & 0o777 for path in job.path.glob("real*")}
        assert modes == dict.fromkeys(["real", "real.old", "real.fingerprint"], 0o600)

    def test_an_output_that_can_have_no_file_beside_it_is_still_written(self, job):
        job.output = job.path / ("x" * 250)
        assert "a stop will lose" in job.run()
        assert len(job.answers()) == 3
        before = job.output.read_bytes()
        job.output = job.output.rename(job.path / ("x" * 254))
        assert "cannot move the old" in job.run(status=1)
        assert job.output.read_bytes() == before

    @pytest.mark.parametrize("first", [QUICK[0], b"bad", {"custom_id": "a", "body": QUICK[0]}])
    def test_results_are_refused_as_requests(self, job, first):
        job.source.write_bytes(to_jsonl([first]))
        job.run(status=int(first == b"bad"))
        for output in (job.source, job.path / "new"):
            assert "swapped" in job.refuses("-i", job.output, "-o", output, status=2)

    def test_a_request_that_carries_an_earlier_answer_is_a_request(self, job):
        job.source.write_bytes(to_jsonl([QUICK[0] | {"response": {}, "choices": [], "error": {}}]))
        assert ran(job.run()) == 1

    @pytest.mark.parametrize("suffix", ["csv", "jsonl"])
    def test_an_answered_table_is_asked_again_but_not_swapped(self, job, suffix):
        table, answered, again = (job.path / f"{name}.{suffix}" for name in "abc")
        table.write_text("Body\nhi\n" if suffix == "csv" else '{"Body": "hi"}\n')
        flags = ["--prompt", "{Body}", "--max-tokens", 2]
        job.run("-i", table, "-o", answered, *flags)
        assert "swapped" in job.refuses("-i", answered, "-o", table, *flags, status=2)
        for _ in range(2):
            assert ran(job.run("-i", answered, "-o", again, *flags)) == 1

    @pytest.mark.parametrize("writer", ["-o", "--stats"])
    def test_nothing_that_the_job_reads_is_written(self, job, writer):
        job.output.touch()
        file, link = job.path / "file", job.path / "link"
        file.write_text('{"type": "object"}')
        link.hardlink_to(file)
        for reader in ("--system-file", "--json-schema", "--chat-template"):
            flags = ["--prompt", "{prompt}", reader, file, writer, link]
            assert "is read by this job" in job.refuses(*flags, status=2)
        model = shutil.copytree(job.model, job.path / "model")
        for name in ("config.json", "model.safetensors"):
            assert name in job.refuses(writer, model / name, status=2, model=model)
            assert name in job.refuses(writer, model / name, "--draft", model, status=2)

    def test_nor_is_an_input_with_the_name_of_a_file_beside_the_output(self, job):
        job.output.touch()
        job.source = job.source.rename(job.held)
        assert "both the input and the output" in job.refuses(status=2)


class TestAnotherJob:
    def test_other_options_are_named(self, job):
        (job.path / "template").write_text("{{ messages[0].content }}")
        given = ["--temperature", 0.7, "--max-tokens", 8]
        job.run(*given, "--limit", 1)
        for flags, difference in [
            (["--max-tokens", 8], "with --temperature 0.7"),
            ([*given, "--temperature", 0.2], "with --temperature 0.7, not 0.2"),
            ([*given, "--max-tokens", 7], "with --max-tokens 8, not 7"),
            ([*given, "--stop", "a"], "without --stop"),
            ([*given, "--top-k", 3], "without --top-k"),
            ([*given, "--weights", "q4"], "without --weights"),
            ([*given, "--max-model-len", 99], "without --max-model-len"),
            ([*given, "--chat-template", job.path / "template"], "without --chat-template"),
        ]:
            assert job.refuses("--resume", *flags).endswith(f"{job.output} was made {difference}")
        only_speed = ["--draft", "none", "--max-seqs", 1, "--no-prefix-cache"]
        assert ran(job.run("--resume", *given, *only_speed, "--max-tokens", 10, "--limit", 2)) == 1
        assert ran(job.run("--resume", "--temperature", "0.70")) == 1

    def test_a_tables_question_is_named(self, job):
        job.source.write_text('{"a": 1, "b": 2}\n' * 2)
        system, schema = job.path / "system", job.path / "schema"
        texts = {system: "Be brief.", schema: '{"enum": [1, 2]}'}
        given = ["--prompt", "Is {a}", "--system-file", system, "--json-schema", schema]
        for path, text in texts.items():
            path.write_text(text)
        job.run(*given, "--limit", 1)
        assert "another --prompt" in job.refuses("--resume", *given, "--prompt", "Is {b}")
        assert "--max-tokens 256, not 9" in job.refuses("--resume", *given, "--max-tokens", 9)
        for path, text in texts.items():
            path.write_text(text.replace("2", "3").replace(".", "!"))
            assert f"--{path.name}" in job.refuses("--resume", *given).replace("json-", "")
            path.write_text(f" {text}\r\n")
        assert ran(job.run("--resume", *given)) == 1

    def test_a_model_is_known_by_its_files(self, job, tiny_llama):
        job.run("--limit", 1)
        assert f"model {job.model}, not {tiny_llama}" in job.refuses("--resume", model=tiny_llama)
        moved = shutil.copytree(job.model, job.path / "model")
        (moved / "notes.json").write_text("{}")
        assert ran(job.run("--resume", "--limit", 2, model=moved)) == 1
        weights = bytearray((moved / "model.safetensors").read_bytes())
        weights[-4] ^= 1
        (moved / "model.safetensors").write_bytes(weights)
        assert "changed" in job.refuses("--resume", model=moved)

    def test_an_answered_request_may_be_saved_anew_but_not_changed(self, job):
        job.run("--limit", 2)
        job.source.write_bytes(to_jsonl([QUICK[0], QUICK[1] | {"prompt": "Another"}]))
        assert f"line 2 of {job.source} has changed" in job.refuses("--resume")
        job.source.write_text(json.dumps(QUICK[:4], indent=2))
        assert ran(job.run("--resume")) == 2

    def test_results_without_a_fingerprint_resume_and_get_one(self, job):
        job.run("--limit", 1)
        fingerprint = job.path / "out.jsonl.fingerprint"
        fingerprint.write_text("damaged\n")
        assert "damaged" in job.refuses("--resume")
        fingerprint.unlink()
        assert "no fingerprint" in job.run("--resume", "--seed", 2, "--limit", 2)
        assert "--seed 2, not 1" in job.refuses("--resume")

    def test_every_run_of_a_job_sees_the_date_of_the_first(self, job):
        (job.path / "template").write_text("{{ strftime_now('%Y-%m-%d') }}")
        chat = {"messages": [{"role": "user", "content": "a"}], "max_tokens": 0}
        job.source.write_bytes(to_jsonl([chat | {"return_token_ids": True}] * 3))
        flags = ["--chat-template", job.path / "template"]

        def dates():
            lines = from_jsonl(job.output.read_bytes())
            return [Tokenizer(job.model).decode(line["prompt_token_ids"]) for line in lines]

        start = datetime.now(UTC).date().isoformat()
        job.run(*flags, "--limit", 1)
        [today] = dates()
        assert today in (start, datetime.now(UTC).date().isoformat())
        fingerprint = job.path / "out.jsonl.fingerprint"
        fingerprint.write_text(fingerprint.read_text().replace(today, "2001-02-03"))
        job.run(*flags, "--resume", "--limit", 2)
        other_day = [*flags, "--resume", "--template-date", "2001-02-04"]
        assert "--template-date 2001-02-03, not 2001-02-04" in job.refuses(*other_day)
        job.run(*flags, "--retry-failed")
        assert dates() == [today, "2001-02-03", "2001-02-03"]

    def test_removing_the_output_starts_another_job(self, job):
        job.run()
        job.output.unlink()
        assert ran(job.run("--resume", "--seed", 2)) == 3


class TestRetrying:
    @pytest.mark.parametrize("from_pipe", [False, True])
    def test_only_failed_lines_run_again_and_may_have_been_mended(self, job, from_pipe):
        job.source.write_bytes(to_jsonl([QUICK[0], b"{cut", QUICK[2], b"bad", QUICK[4]]))
        assert "add --retry-failed" in job.run(status=1)
        before = job.output.read_bytes().splitlines()
        mended = to_jsonl([*QUICK[:3], b"bad", *QUICK[4:6]])
        job.source.write_bytes(mended)
        flags = ["-i", "-"] if from_pipe else []
        assert ran(job.run("--retry-failed", *flags, stdin=mended, status=1)) == 3
        after = job.output.read_bytes().splitlines()
        assert [a == b for a, b in zip(before, after, strict=False)] == [1, 0, 1, 1, 1]

        job.source.write_bytes(to_jsonl(QUICK[:6]))
        assert ran(job.run("--retry-failed", "--limit", 1)) == 1
        retried = job.answers()
        job.run()
        assert retried == job.answers()

    def test_a_kill_while_retrying_loses_no_good_result(self, job):
        job.source.write_bytes(to_jsonl([b"bad", *QUICK]))
        job.run(status=1)
        good = job.output.read_bytes().splitlines()[1:]
        job.source.write_bytes(to_jsonl([SLOW, *QUICK]))
        job.stop_behind_the_slow_one(signal.SIGKILL, "--retry-failed")
        job.source.write_bytes(to_jsonl([SLOW | {"max_tokens": 1}, *QUICK]))
        assert ran(job.run("--retry-failed")) == 1
        assert job.output.read_bytes().splitlines()[1:] == good

    @pytest.mark.parametrize("suffix", ["csv", "jsonl"])
    def test_the_advice_for_failed_rows_works(self, job, suffix):
        job.output = job.path / f"out.{suffix}"
        job.source.write_text(f'Id,Body\n1,"a\nb"\n2,{"x " * 200}\n3,c\n')
        (job.path / "schema").write_text('{"const": {"a": "some words"}}')
        table = ["--prompt", "{Body}", "--json-schema", job.path / "schema"]
        said = job.run(*table, "--max-tokens", 2, "--max-model-len", 200, status=1)
        assert "--retry-failed" in said
        assert ran(job.run(*table, "--retry-failed", "--max-model-len", 200, status=1)) == 3
        assert ran(job.run(*table, "--retry-failed")) == 1
        retried = job.output.read_bytes()
        job.run(*table)
        assert retried == job.output.read_bytes()
