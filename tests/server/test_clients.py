"""The official clients, against a real model."""

import json

import anthropic
import openai
import pydantic
import pytest

from cli.scripted_model import BROKEN
from cli.test_real_models import SMOLLM2, folder_of
from server.harness import Server, say

QUESTION = say("What is the capital of France?")
WEATHER = say("What is the weather in Paris?")
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 20}, "unit": {"enum": ["C", "F"]}},
    "required": ["city", "unit"],
}
FUNCTION = {"name": "weather", "description": "The weather in a city.", "parameters": PARAMETERS}
CLOCK = {"name": "clock", "description": "The time.", "parameters": {"type": "object", "properties": {}}}


class Capital(pydantic.BaseModel):
    city: str = pydantic.Field(max_length=20)
    is_large: bool


@pytest.fixture(scope="module")
def real(bin_dir):
    with Server(bin_dir, folder_of(SMOLLM2), "--alias", "m", "--api-key", "key", "-c", 512) as running:
        yield running


@pytest.fixture
def gpt(real):
    return openai.OpenAI(base_url=f"{real.url}/v1", api_key="key", max_retries=0)


@pytest.fixture
def claude(real):
    return anthropic.Anthropic(base_url=real.url, api_key="key", max_retries=0)


def assert_weather(name, arguments):
    assert (name, set(arguments)) == ("weather", {"city", "unit"}) and arguments["unit"] in ("C", "F")


def test_chat_whole_and_streamed(gpt):
    request = {"model": "m", "messages": QUESTION, "max_tokens": 30}
    whole = gpt.chat.completions.create(**request)
    with gpt.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()
    assert "Paris" in whole.choices[0].message.content == streamed.choices[0].message.content
    assert streamed.usage.total_tokens == whole.usage.prompt_tokens + whole.usage.completion_tokens
    assert streamed.usage.prompt_tokens_details.cached_tokens == 32
    assert [model.id for model in gpt.models.list()] == [gpt.models.retrieve("m").id] == ["m"]


def test_a_chat_calls_a_tool_and_takes_its_result(gpt):
    request = {"model": "m", "tools": [{"type": "function", "function": FUNCTION}], "max_tokens": 80}
    forced = request | {"messages": WEATHER, "tool_choice": "required", "parallel_tool_calls": False}
    with gpt.chat.completions.stream(**forced) as stream:
        streamed = stream.get_final_completion().choices[0]
    for choice in (streamed, gpt.chat.completions.create(**forced).choices[0]):
        (call,) = choice.message.tool_calls
        assert choice.finish_reason == "tool_calls"
        assert_weather(call.function.name, json.loads(call.function.arguments))
    messages = [*WEATHER, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "21 degrees"}]
    answer = gpt.chat.completions.create(**request | {"max_tokens": 8}, messages=messages, tool_choice="none")
    assert answer.choices[0].message.content and not answer.choices[0].message.tool_calls


def test_schemas_in_each_protocol(gpt, claude):
    chat = gpt.chat.completions.parse(model="m", messages=QUESTION, response_format=Capital, max_tokens=60)
    response = gpt.responses.parse(model="m", input=QUESTION, text_format=Capital, max_output_tokens=60)
    message = claude.messages.parse(model="m", messages=QUESTION, output_format=Capital, max_tokens=60)
    assert chat.choices[0].message.parsed.city == response.output_parsed.city == message.parsed_output.city == "Paris"


def test_json_mode(gpt):
    asked = say('Give the capital of France as JSON, with one key "city".')
    reply = gpt.chat.completions.create(model="m", messages=asked, response_format={"type": "json_object"})
    assert "Paris" in json.loads(reply.choices[0].message.content).values()


def test_completions(gpt):
    request = {"model": "m", "prompt": "The capital of France is", "max_tokens": 4}
    text = gpt.completions.create(**request).choices[0].text
    assert text == "".join(chunk.choices[0].text for chunk in gpt.completions.create(**request, stream=True))
    assert text.startswith(" Paris")


def test_responses(gpt):
    with gpt.responses.stream(model="m", input=QUESTION, max_output_tokens=30) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        final = stream.get_final_response()
    assert "Paris" in final.output_text == "".join(deltas)
    assert final.usage.output_tokens == len(deltas) + 1

    request = {"model": "m", "tools": [{"type": "function", **each} for each in (CLOCK, FUNCTION)]}
    with gpt.responses.stream(**request, input=WEATHER, tool_choice={"type": "function", "name": "weather"}) as stream:
        (call,) = stream.get_final_response().output
    assert_weather(call.name, json.loads(call.arguments))
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "21 degrees"}
    assert gpt.responses.create(**request, input=[*WEATHER, call, result], max_output_tokens=2).status == "incomplete"


def test_messages(claude):
    request = {"model": "m", "system": "Be brief.", "messages": QUESTION}
    whole = claude.messages.create(**request, max_tokens=30)
    with claude.messages.stream(**request, max_tokens=30) as stream:
        assert "Paris" in "".join(stream.text_stream) == whole.content[0].text
        usage = stream.get_final_message().usage
    assert usage.input_tokens + usage.cache_read_input_tokens == claude.messages.count_tokens(**request).input_tokens
    assert (usage.output_tokens, whole.stop_reason) == (whole.usage.output_tokens, "end_turn")
    stopped = claude.messages.create(**request, max_tokens=30, stop_sequences=["Paris"])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "Paris")


def test_a_message_calls_a_tool_and_takes_its_result(claude):
    request = {"model": "m", "tools": [{"name": "weather", "input_schema": PARAMETERS}]}
    choice = {"type": "any", "disable_parallel_tool_use": True}
    with claude.messages.stream(**request, messages=WEATHER, tool_choice=choice, max_tokens=80) as stream:
        message = stream.get_final_message()
    (call,) = message.content
    assert message.stop_reason == "tool_use"
    assert_weather(call.name, call.input)
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "21 degrees"}
    messages = [*WEATHER, {"role": "assistant", "content": message.content}, *say([result])]
    assert claude.messages.create(**request, messages=messages, max_tokens=2).stop_reason == "max_tokens"


def test_errors_are_raised_as_their_own_classes(gpt, claude):
    with pytest.raises(openai.BadRequestError) as caught:
        gpt.chat.completions.create(model="m", messages=say("word " * 600), stream=True)
    assert caught.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        claude.messages.create(model="m", messages=say("word " * 600), max_tokens=1)
    with pytest.raises(openai.AuthenticationError):
        gpt.with_options(api_key="wrong").models.list()
    with pytest.raises(anthropic.AuthenticationError):
        claude.with_options(api_key="wrong").messages.count_tokens(model="m", messages=QUESTION)
    with pytest.raises(openai.NotFoundError):
        gpt.models.retrieve("other")


def test_a_failure_within_a_stream_is_raised(speaker):
    url = speaker("a1", "b2", BROKEN, "c3").url
    gpt, claude = openai.OpenAI(base_url=f"{url}/v1", api_key="-"), anthropic.Anthropic(base_url=url, api_key="-")
    for stream in (
        gpt.chat.completions.create(model="m", messages=QUESTION, stream=True),
        gpt.completions.create(model="m", prompt="x", stream=True),
        gpt.responses.create(model="m", input="x", stream=True),
        claude.messages.create(model="m", messages=QUESTION, max_tokens=9, stream=True),
    ):
        with pytest.raises((openai.APIError, anthropic.APIError), match="not numbers"):
            list(stream)
