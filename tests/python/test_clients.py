"""Client libraries, unchanged, against a published model. `make test-clients` installs them."""

import json
import subprocess
import sys

import pytest

from served import CHAT, COMPLETIONS
from server_process import ServerProcess

pytestmark = pytest.mark.clients

QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def server(paceline, smollm_135m):
    with ServerProcess(paceline, smollm_135m, "--threads", 1, "--max-model-len", 512) as server:
        yield server


@pytest.mark.parametrize("use_responses_api", [False, True])
def test_langchain(server, use_responses_api):
    from langchain_core.exceptions import ContextOverflowError
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(
        base_url=f"{server.url}/v1",
        api_key="unused",
        temperature=0,
        max_tokens=12,
        stream_usage=True,
        use_responses_api=use_responses_api,
    )
    answer = model.invoke(QUESTION)
    assert "Paris" in answer.text
    first, *rest = model.stream(QUESTION)
    streamed = sum(rest, first)
    assert streamed.text == answer.text
    assert streamed.usage_metadata["total_tokens"] == answer.usage_metadata["total_tokens"]
    with pytest.raises(ContextOverflowError):
        model.invoke("word " * 600)


@pytest.mark.parametrize("prefix", ["openai-chat", "openai-responses", "openai"])
def test_a_pydantic_ai_agent_holds_two_turns(server, monkeypatch, prefix):
    from pydantic_ai import Agent

    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    settings = {"temperature": 0, "max_tokens": 16}
    agent = Agent(f"{prefix}:smollm", instructions="Be brief.", model_settings=settings)
    first = agent.run_sync(QUESTION)
    assert "Paris" in first.output
    follow_up = {"user_prompt": "And of Italy?", "message_history": first.all_messages()}
    second = agent.run_sync(**follow_up)
    assert "Rome" in second.output
    assert agent.run_stream_sync(**follow_up).get_output() == second.output


CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Germany": "Berlin"}


def write_task(folder, name, **settings):
    task = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "capitals.jsonl")}},
        "test_split": "test",
        "doc_to_text": "Q: What is the capital of Spain?\nA: Madrid\n"
        "Q: What is the capital of {{country}}?\nA:",
    }
    (folder / f"{name}.yaml").write_text(json.dumps(task | settings))


def test_lm_evaluation_harness(server, tmp_path, monkeypatch):
    rows = [
        {"country": country, "city": city, "label": label, "cities": [*CAPITALS.values()]}
        for label, (country, city) in enumerate(CAPITALS.items())
    ]
    (tmp_path / "capitals.jsonl").write_text("\n".join(map(json.dumps, rows)))
    write_task(
        tmp_path,
        "choose",
        output_type="multiple_choice",
        doc_to_choice="cities",
        doc_to_target="label",
        metric_list=[{"metric": "acc"}],
    )
    write_task(
        tmp_path,
        "write",
        output_type="generate_until",
        doc_to_target=" {{city}}",
        generation_kwargs={"until": ["\n"], "max_gen_toks": 8},
        metric_list=[{"metric": "exact_match"}],
    )
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    subprocess.run(
        [
            *(sys.executable, "-m", "lm_eval", "--model", "local-completions"),
            *("--model_args", f"model=smollm,base_url={server.url}{COMPLETIONS}"),
            *("--tasks", "choose,write", "--include_path", tmp_path, "--batch_size", "4"),
            *("--output_path", tmp_path / "out"),
        ],
        check=True,
    )
    [report] = (tmp_path / "out").rglob("results*.json")
    results = json.loads(report.read_text())["results"]
    assert results["choose"]["acc,none"] == 1
    assert results["write"]["exact_match,none"] == 1
    assert "POST /tokenize 200" in server.log()


def test_prometheus_reads_the_metrics(server):
    from prometheus_client.parser import text_string_to_metric_families

    server.json(CHAT, {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 4})
    text = server.call("/metrics")[1].decode()
    families = {family.name: family for family in text_string_to_metric_families(text)}
    assert {family.type for family in families.values()} == {"gauge", "counter", "histogram"}
    *buckets, _sum, count = families["paceline_time_to_first_token_seconds"].samples
    assert [bucket.value for bucket in buckets] == sorted(bucket.value for bucket in buckets)
    assert buckets[-1].value == count.value > 0
