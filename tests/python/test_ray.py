"""`paceline.ray` on a local cluster gives what `paceline batch` gives."""

import os
import signal
from pathlib import Path

import pytest

import paceline as package
from commands import run_batch
from paceline import SamplingParams
from served import HELLO

pytestmark = pytest.mark.scaling

SAMPLING = {"max_tokens": 40, "temperature": 0.9}
ROWS = [
    {
        "id": i,
        "prompt": f"Row {i}: the quick brown",
        "sampling_params": {"seed": i, "max_tokens": 400 if i % 97 == 0 else 5 + i % 60},
    }
    for i in range(2000)
]


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    # Without this file Ray asks the clouds' metadata servers where it is, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system: loopback only.
        patch.setenv("PYTHONPATH", str(Path(package.__file__).parents[1]))
        import ray

        ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield ray
        ray.shutdown()


@pytest.fixture(scope="module")
def stage(ray):
    import paceline.ray

    return paceline.ray


@pytest.fixture(scope="module")
def wanted(paceline, tiny_llama):
    bodies = [
        {"prompt": row["prompt"], "return_token_ids": True} | SAMPLING | row["sampling_params"]
        for row in ROWS
    ]
    choices = (line["choices"][0] for line in run_batch(paceline, tiny_llama, bodies).lines)
    return [
        row
        | {"output": choice["text"], "output_token_ids": choice["token_ids"]}
        | {"finish_detail": choice["finish_detail"], "error": None}
        for row, choice in zip(ROWS, choices, strict=True)
    ]


def stage_actors(ray):
    actors = ray._private.state.actors().items()
    return {key: actor for key, actor in actors if "Stage" in actor["ActorClassName"]}


@pytest.mark.parametrize("kill", [False, True])
def test_two_actors_give_each_row_once_as_batch_does(ray, stage, tiny_llama, wanted, kill):
    dataset = ray.data.from_items(ROWS, override_num_blocks=1)
    params = SamplingParams(**SAMPLING)
    answers = stage.generate(dataset, tiny_llama, params, actors=2, threads=1, batch_size=32)
    rows, earlier, pids = [], stage_actors(ray), set()
    for batch in answers.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        rows += batch.to_pylist()
        if len(rows) >= 400 and not pids:
            actors = (a for key, a in stage_actors(ray).items() if key not in earlier)
            pids = {actor["Pid"] for actor in actors if actor["State"] == "ALIVE"}
            if kill:
                os.kill(min(pids), signal.SIGKILL)
    restarts = [a["NumRestarts"] for key, a in stage_actors(ray).items() if key not in earlier]
    assert sorted(restarts) == [0, int(kill)]
    assert sorted(rows, key=lambda row: row["id"]) == wanted


@pytest.mark.parametrize("batch_format", ["numpy", "pyarrow"])
def test_a_bad_row_gets_an_error_and_the_others_their_answers(
    ray, stage, paceline, tiny_llama, batch_format
):
    cases = [
        ({"prompt": "The fox"}, None),
        ({"messages": HELLO}, None),
        ({"messages": [HELLO[0] | {"name": "Ann"}], "sampling_params": '{"seed": 1}'}, None),
        ({}, "needs prompt or messages"),
        ({"prompt": "é" * 600}, "too long"),
        ({"prompt": "a", "messages": HELLO}, "prompt"),
        ({"messages": [{"role": "usr", "content": "a"}]}, "role"),
        ({"prompt": "a", "sampling_params": '{"top_p": 7}'}, "top_p"),
        ({"prompt": "a", "sampling_params": '{"n": 2}'}, "n must be 1"),
        ({"prompt": "a", "sampling_params": '{"tempreature": 2}'}, "tempreature"),
        ({"prompt": "a", "sampling_params": "{"}, "sampling_params"),
    ]
    empty = dict.fromkeys(["prompt", "messages", "sampling_params"])
    dataset = ray.data.from_items([{"id": i} | empty | row for i, (row, _) in enumerate(cases)])
    answers = dataset.map_batches(
        stage.Stage,
        fn_constructor_args=(tiny_llama, SamplingParams(seed=1, **SAMPLING)),
        fn_constructor_kwargs={"threads": 1},
        batch_size=3,
        batch_format=batch_format,
        compute=ray.data.ActorPoolStrategy(size=1),
    )
    rows = sorted(answers.take_all(), key=lambda row: row["id"])
    for row, (_, words) in zip(rows, cases, strict=True):
        assert row["error"] is None if words is None else words in row["error"]
        assert (row["output"] is None) == (words is not None)

    bodies = [row | SAMPLING | {"seed": 1, "return_token_ids": True} for row, _ in cases[:3]]
    for row, line in zip(rows, run_batch(paceline, tiny_llama, bodies).lines, strict=False):
        assert list(row["output_token_ids"]) == line["choices"][0]["token_ids"]


def test_parameters_survive_numpys_floats_for_integers(ray, stage, tiny_llama):
    overrides = [{"seed": 1, "max_tokens": 3}, {"temperature": 0.0}]
    dataset = ray.data.from_items([{"prompt": "a", "sampling_params": one} for one in overrides])
    alone = stage.Stage(tiny_llama, threads=1)
    by_numpy, by_arrow = (alone(dataset.take_batch(batch_format=f)) for f in ("numpy", "pyarrow"))
    assert by_numpy["error"].to_pylist() == [None, None]
    assert by_numpy["output_token_ids"].to_pylist() == by_arrow["output_token_ids"].to_pylist()


def test_a_slow_row_holds_up_no_other_batch(ray, stage, long_llama):
    endless = {"max_tokens": 200_000, "ignore_eos": True}
    quick = {"max_tokens": 2, "ignore_eos": False}
    rows = [{"prompt": [5, 6], "sampling_params": quick if i else endless} for i in range(80)]
    dataset = ray.data.from_items(rows, override_num_blocks=1)
    answers = stage.generate(dataset, long_llama, actors=1, threads=1, batch_size=8)
    assert [row["error"] for row in answers.take(72)] == [None] * 72


def test_a_wrong_argument_is_named_before_anything_runs(ray, stage, tiny_llama):
    good = {"dataset": ray.data.range(1), "model": tiny_llama, "actors": 1, "threads": 1}
    bad = {"dataset": [], "model": 1, "actors": 0, "threads": "1", "treads": 1, "seed": 1}
    for name, value in (bad | {"sampling_params": {}}).items():
        with pytest.raises((TypeError, ValueError), match=name):
            stage.generate(**good | {name: value})

    alone = stage.Stage(tiny_llama, threads=1)
    with pytest.raises(ValueError, match="prompt or messages"):
        alone({"text": ["a"]})
    with pytest.raises(ValueError, match="column output"):
        alone({"prompt": ["a"], "output": ["b"]})
