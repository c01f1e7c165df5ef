"""The comparison's arithmetic, and that its scripts can still drive the command."""

import io
import json
import math
import runpy
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from accuracy import divergence, logprob_error, read_llama_cpp_position
from commands import run
from compare import PUBLISHED, options_of_sections, without_distant_peers
from engines import BENCH
from report import Row, markdown_table, svg_chart
from test_families import CASES
from tiny_models import make_tiny_llama, make_tiny_model, tiny_config
from work import TOKEN_IDS, Work

NAMES = ["Paceline", "slow", "fast"]
ROW = Row(
    "8 streams",
    [
        {"Paceline": 30.0, "slow": 4.0, "fast": 10.0},
        {"Paceline": 20.0, "fast": 20.0},
        {"Paceline": 60.0, "fast": 30.0},
    ],
)


def test_the_ratio_is_the_median_of_each_turns_own():
    table = markdown_table({"small": [ROW]}, NAMES)
    assert "| **small** |" in table
    assert "| 8 streams | 30.0 | 4.0† | 20.0 | 2.00x (1.00-3.00) |" in table
    assert "† One turn only" in table


def test_the_chart_shows_the_tables_figures():
    chart = ElementTree.fromstring(svg_chart({"<small>": [ROW], "large": [ROW]}, NAMES, "a & b"))
    assert {"a & b", "<small>", "large", "30.0 (2.00x)", "4.0", "20.0"} <= set(chart.itertext())


def test_an_engine_that_cannot_run_a_model_has_no_figure_and_no_bar():
    sections = {"GGUF": [Row("1 stream", [{"Paceline": 3.0, "b": 2.0}])]}
    engines = ["Paceline", "a", "b"]
    assert markdown_table(sections, engines).endswith("| 1 stream | 3.0 | n/a | 2.0 | 1.50x |")
    assert svg_chart(sections, engines, "").count('height="10"') == 2


def test_only_a_peer_far_behind_the_other_peer_sits_out():
    def kept(*speeds):
        engines = [SimpleNamespace(name=name) for name in NAMES]
        still_in = without_distant_peers(engines, dict(zip(NAMES, speeds, strict=True)))
        return [engine.name for engine in still_in]

    assert kept(100, 6, 10) == NAMES
    assert kept(1, 4, 10) == ["Paceline", "fast"]


def test_every_published_section_is_a_valid_call_and_keeps_the_common_options():
    sections = options_of_sections(["--published", "--turns", "5"])
    assert [section.turns for section in sections] == [5] * len(PUBLISHED)


def test_streams_count_new_tokens_and_prompts_their_own():
    assert Work.streams(1).counted_tokens == 96
    assert Work.streams(8).counted_tokens == 512
    assert Work.prompt(4096).counted_tokens == 4096


def test_the_divergence_takes_unshared_tokens_as_one_outcome():
    reference = {"a": math.log(0.5), "b": math.log(0.25), "c": math.log(0.2)}
    other = {"a": math.log(0.25), "b": math.log(0.25), "d": math.log(0.125)}
    assert divergence(reference, reference) == 0
    assert divergence(reference, other) == pytest.approx(0.5 * math.log(2) + 0.25 * math.log(0.5))
    assert logprob_error(reference, other) == pytest.approx((math.log(2) + math.log(1.6)) / 3)


def test_part_of_a_character_is_not_taken_for_the_space_before_it():
    space = {"token": " ", "bytes": [32], "logprob": -0.1}
    assert read_llama_cpp_position([space, space | {"bytes": [32, 226], "logprob": -9}]) == {
        " ": -0.1
    }


@pytest.mark.parametrize(
    ("script", "flags", "row"),
    [
        ("compare.py", "--engines paceline --streams 2 --turns 1", "| 2 streams | "),
        ("threads.py", "--threads 1 3 --streams 2 --prompts 8 --turns 1", "| prompt of 8 | "),
        ("accuracy.py", "--options=--weights=q4 --tokens 20", "| Paceline, `--weights=q4` | "),
        ("footprint.py", "--requests 2 --max-load-seconds 600", "| KV of 256 tokens in "),
        ("lora.py", "--adapters 2 --turns 1", "| 8 streams, 2 adapters | "),
        ("restart.py", "--tokens 100 --turns 1", "| computed and saved | "),
    ],
)
def test_the_scripts_still_drive_the_command(paceline, tmp_path, script, flags, row):
    model = make_tiny_llama(tmp_path, vocab_size=TOKEN_IDS.stop)
    options = ["--model", model, "--paceline", paceline, *flags.split()]
    done = run(sys.executable, BENCH / script, *options)
    assert done.returncode == 0, done.stderr
    assert row in done.stdout


class EagerPipeline:
    """Like OpenVINO's, it runs every request that it has, whatever its settings."""

    def __init__(self):
        self.answers = []
        self.batch_sizes = []

    def add_request(self, _id, _prompt, config):
        made = []
        self.answers.append((made, config.max_new_tokens))
        return SimpleNamespace(
            get_status=lambda: "running" if len(made) < config.max_new_tokens else "finished",
            read_all=lambda: [SimpleNamespace(generated_ids=made)],
        )

    def has_non_finished_requests(self):
        return [made for made, wanted in self.answers if len(made) < wanted]

    def step(self):
        batch = self.has_non_finished_requests()
        self.batch_sizes.append(len(batch))
        for made in batch:
            made.append(0)


@pytest.mark.parametrize(
    ("at_once", "batch_sizes"), [(1, [1] * 8), (2, [2] * 4), (8, [4, 2, 1, 1])]
)
def test_openvino_runs_as_many_at_once_as_the_others(monkeypatch, capsys, at_once, batch_sizes):
    pipeline = EagerPipeline()
    genai = SimpleNamespace(
        SchedulerConfig=SimpleNamespace,
        GenerationConfig=SimpleNamespace,
        GenerationStatus=SimpleNamespace(RUNNING="running"),
        ContinuousBatchingPipeline=lambda *_: pipeline,
    )
    work = {"prompts": [[1]] * 4, "new_tokens": [4, 1, 2, 1]}
    monkeypatch.setitem(sys.modules, "openvino", SimpleNamespace(Tensor=list))
    monkeypatch.setitem(sys.modules, "openvino_genai", genai)
    monkeypatch.setattr(sys, "argv", ["worker", "model", "1", str(at_once), "none"])
    monkeypatch.setattr(sys, "stdin", io.StringIO(json.dumps(work)))
    runpy.run_path(str(BENCH / "openvino_worker.py"), run_name="__main__")
    assert json.loads(capsys.readouterr().out) == work["new_tokens"]
    assert pipeline.batch_sizes == batch_sizes


@pytest.mark.parametrize(
    "name", ["gemma4-small", "glm-flash", "granite-h-moe", "qwen3-next", "gpt-oss"]
)
def test_bench_times_every_kind_of_layer(paceline, tmp_path, name):
    model_type, settings = CASES[name]
    config = tiny_config(model_type, max_position_embeddings=128, **settings)
    done = run(paceline, "bench", make_tiny_model(tmp_path, config), "--threads", 1)
    assert done.returncode == 0, done.stderr
    assert "\n1 stream and 7 guesses " in done.stdout
