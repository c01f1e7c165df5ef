"""LangChain's tools and structured output, unchanged, against a small published model."""

import pytest
from pydantic import BaseModel, Field

from server_process import ServerProcess

pytestmark = pytest.mark.clients


class GetWeather(BaseModel):
    """Gets the current weather in a city."""

    city: str = Field(description="The name of the city", max_length=30)


@pytest.fixture(scope="module")
def server(paceline):
    with ServerProcess(paceline, "HuggingFaceTB/SmolLM2-360M-Instruct", "--threads", 1) as server:
        yield server


@pytest.fixture(params=["chat", "responses"])
def model(server, request):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(
        base_url=f"{server.url}/v1",
        model="smollm",
        api_key="unused",
        temperature=0,
        max_tokens=60,
        use_responses_api=request.param == "responses",
    )


@pytest.mark.parametrize("tool_choice", [None, "any", "GetWeather"])
def test_bind_tools(model, tool_choice):
    from langchain_core.messages import HumanMessage, ToolMessage

    question = HumanMessage("What is the weather in Paris?")
    bound = model.bind_tools([GetWeather], tool_choice=tool_choice)
    answer = bound.invoke([question])
    first, *rest = bound.stream([question])
    for message in (answer, sum(rest, first)):
        calls = [(call["name"], call["args"]) for call in message.tool_calls]
        assert calls == [("GetWeather", {"city": "Paris"})], message.content

    result = ToolMessage("Sunny, 23 degrees", tool_call_id=answer.tool_calls[0]["id"])
    assert "23" in model.bind_tools([GetWeather]).invoke([question, answer, result]).text


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_with_structured_output(model, method):
    structured = model.with_structured_output(GetWeather, method=method)
    assert "Paris" in structured.invoke("What is the weather in Paris?").city
