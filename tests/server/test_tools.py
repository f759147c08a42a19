"""Tool calls and schemas. A scripted model says what a real template prints for an assistant's turn."""

import json
import re

import pytest
from template_cases import reference
from test_real_templates import SOURCES, TOKENS

from server.harness import CHAT, say

MARKER = r"(</?(?:think|tool_call|arg_key|arg_value)>|<\|[\w\"]+\|?>|<\w+\|>|\[/?[A-Z_]+\])"
TURN_ENDS = r"<\|im_end\|>|<\|eot_id\|>|</s>|<\|tool_response>|<\|call\|>"
FORMATS = {
    "qwen2_5": "hermes",
    "qwen3": "hermes",
    "qwen3_coder": "qwen_xml",
    "qwen3_5_think": "qwen_xml",
    "nemotron_3_nano": "qwen_xml",
    "llama3_1": "llama",
    "llama3_2": "llama",
    "mistral_medium_3_5": "mistral",
    "gemma4": "gemma",
    "glm4moe": "glm",
    "glm4_7": "glm",
    "gptoss": "gpt_oss",
}
ONE_CALL_A_TURN = ("llama", "gpt_oss")


def tool(name, **properties):
    described = {key: value | {"description": key} for key, value in properties.items()}
    parameters = {"type": "object", "properties": described, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters}}


TOOLS = [
    tool("edit", code={"type": "string"}, line={"type": "integer"}, text={"type": "string"}),
    tool("paint", colour={"type": "string", "enum": ["red"]}),
    tool("wait"),
]
CALLS = [("edit", {"code": "\tpass\n", "line": 3, "text": "42"}), ("paint", {"colour": "red"})]


def pieces_of(text):
    """Each marker is a token the first time that it comes. No real token spans a function's tag and its values."""
    pieces, held = [], ""
    for part in re.split(MARKER + "|(?=<parameter=)", text):
        held += part or ""
        if len(held) > 1 and held not in pieces:
            pieces.append(held)
            held = ""
    pieces[-1] += held
    return pieces


def reply_in(name, calls):
    made = [
        {"id": f"abcdefgh{i}", "type": "function", "function": {"name": function, "arguments": arguments}}
        for i, (function, arguments) in enumerate(calls)
    ]
    turn = {"role": "assistant", "content": "", "tool_calls": made, "reasoning_content": "Hmm.", "thinking": "Hmm."}
    case = {"source": SOURCES[name], "special_tokens": TOKENS, "tools": TOOLS, "messages": say("Hi")}
    prompt = reference(case)
    whole = reference(case | {"messages": [*say("Hi"), turn], "add_generation_prompt": False})
    assert prompt and whole and whole.startswith(prompt.rstrip())
    return re.split(TURN_ENDS, whole.removeprefix(prompt.rstrip()).removeprefix(prompt[len(prompt.rstrip()) :]))[0]


@pytest.fixture
def imitate(speaker):
    def serve_saying(name, text):
        pieces = pieces_of(text)
        special = [piece for piece in pieces if re.fullmatch(MARKER, piece)]
        if "<think>" in text and "<think>" not in special:  # a model that reasons has this token
            special.append("<think>")
        source = "".join(f'{{% set {key} = "{value}" %}}' for key, value in TOKENS.items()) + SOURCES[name]
        return speaker(*pieces, template=source, special=special, flags=["-n", 400])

    return serve_saying


def calls_of(choice):
    calls = choice["message"].get("tool_calls", [])
    assert len({call["id"] for call in calls}) == len(calls)
    return [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in calls]


@pytest.mark.parametrize(("name", "format_name"), FORMATS.items())
def test_calls_come_back_as_the_template_got_them(imitate, name, format_name):
    calls = CALLS[:1] if format_name in ONE_CALL_A_TURN else CALLS
    reply = reply_in(name, calls)
    server = imitate(name, reply)
    assert server.call("/props")["tool_format"] == format_name
    choice = server.chat(tools=TOOLS)
    message = choice["message"]
    assert (calls_of(choice), choice["finish_reason"], message["content"]) == (calls, "tool_calls", None)
    assert message.get("reasoning_content") == ("Hmm." if "Hmm." in reply else None)
    assert calls_of(server.chat(tools=TOOLS, parallel_tool_calls=False)) == calls[:1]
    assert calls_of(server.chat(tools=TOOLS, tool_choice="none")) == []

    results = [{"role": "tool", "tool_call_id": call["id"], "content": "It is done."} for call in message["tool_calls"]]
    prompt = server.call("/apply-template", {"messages": [*say("Hi"), message, *results], "tools": TOOLS})["prompt"]
    assert "pass" in prompt and "It is done." in prompt


@pytest.mark.parametrize("name", [name for name in FORMATS if FORMATS[name] not in ("gemma", "gpt_oss")])
def test_the_grammar_allows_what_the_template_prints(imitate, name):
    """Under a grammar Gemma writes JSON, and gpt-oss orders a call's header otherwise than its template."""
    calls = CALLS[:1] if FORMATS[name] in ONE_CALL_A_TURN else CALLS
    server = imitate(name, reply_in(name, calls))
    strict = [each | {"function": each["function"] | {"strict": True}} for each in TOOLS]
    assert calls_of(server.chat(tools=TOOLS, tool_choice="required")) == calls
    assert calls_of(server.chat(tools=strict)) == calls


@pytest.mark.parametrize("name", FORMATS)
def test_a_model_that_would_rather_talk_is_made_to_call(imitate, name):
    server = imitate(name, "I would rather talk.")
    options = {"tools": TOOLS[1:], "chat_template_kwargs": {"enable_thinking": False}, "parallel_tool_calls": False}
    if FORMATS[name] == "gpt_oss":
        options["logit_bias"] = {str(ord("c")): 1}  # which tips its choice of channel from analysis to commentary
    assert calls_of(server.chat(**options, tool_choice="required")) in ([CALLS[1]], [("wait", {})])
    for function, arguments in [CALLS[1], ("wait", {})]:
        named = {"type": "function", "function": {"name": function}}
        assert calls_of(server.chat(**options, tool_choice=named)) == [(function, arguments)]
    strict = TOOLS[1] | {"function": TOOLS[1]["function"] | {"strict": True}}
    if FORMATS[name] != "gpt_oss":
        assert server.chat(**options | {"tools": [strict]})["message"]["content"] == "I would rather talk."


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3_coder", "gemma4"])
def test_a_call_that_is_cut_short_can_be_replayed(speaker, name):
    reply = reply_in(name, CALLS[:1])
    cut = reply.index("pass")
    server = speaker(reply[:cut], reply[cut:], template=SOURCES[name])
    choice = server.chat(tools=TOOLS, max_tokens=1)
    (call,) = choice["message"]["tool_calls"]
    assert (choice["finish_reason"], call["function"]["name"]) == ("length", "edit")
    result = {"role": "tool", "tool_call_id": call["id"], "content": "Cut short."}
    assert server.call(CHAT, {"messages": [*say("Hi"), choice["message"], result], "tools": TOOLS})["choices"]


def schema(body, **more):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": body, **more}}}


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("qwen3", "<think>\nNot {JSON}.\n</think>\n\nStill not JSON."),
        ("qwen3_5_think", "Not {JSON}.\n</think>\n\nStill not JSON."),
        ("gptoss", "<|channel|>analysis<|message|>Not {JSON}.<|end|><|start|>assistant<|channel|>final<|message|>No."),
    ],
)
def test_reasoning_is_free_and_the_answer_is_held_to_the_schema(imitate, name, reply):
    message = imitate(name, reply).chat(**schema({"const": {"a": [1]}}))["message"]
    assert (message["reasoning_content"], json.loads(message["content"])) == ("Not {JSON}.", {"a": [1]})


TREE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}, "required": ["kids"]}


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        ({"type": "object", "properties": {}}, "{}"),
        ({"type": "string", "maxLength": 50000}, '"é and more"'),
        ({"type": "string", "pattern": "^[a-z]{1,255}$"}, '"word"'),
        ({"type": "object"}, '{"any": [1, {"b": null}]}'),
        (TREE, '{"kids": [{"kids": []}]}'),
    ],
)
def test_a_schema_allows_what_it_describes(speaker, body, answer):
    server = speaker(answer)
    assert server.chat(**schema(body), max_tokens=9)["message"]["content"] == answer
    assert server.call("/completion", {"prompt": "x", "json_schema": body})["content"] == answer


CHAIN = {f"d{i}": {"properties": {"next": {"$ref": f"#/$defs/d{(i + 1) % 2000}"}}} for i in range(2000)}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"$ref": "#"}, "refers only to itself"),
        ({"$defs": {"a": {"anyOf": [{"$ref": "#/$defs/a"}]}}, "items": {"$ref": "#/$defs/a"}}, "only to itself"),
        ({"$ref": "other.json"}, "leads to no part"),
        ({"$defs": CHAIN, "$ref": "#/$defs/d0"}, "nest deeper than the limit of 1024"),
        ({"enum": ["x" * 2**20]}, "larger than the limit of 1.00 MiB"),
        ({"type": "string", "pattern": "(" * 2000}, "pattern is longer"),
        ({"type": "string", "pattern": "(a"}, "cannot be used"),
        ({"type": "text"}, "cannot be used"),
        ({"type": "array", "uniqueItems": True}, "'uniqueItems' cannot be enforced"),
        ({"type": "number", "multipleOf": 0.3}, "multipleOf is not supported"),
    ],
)
def test_a_schema_that_cannot_be_kept_to_is_refused(server, body, words):
    for _ in range(2):  # the second may come from a cache
        assert words in server.refusal(CHAT, {"messages": say("Hi")} | schema(body))


def test_a_schema_that_is_not_strict_is_kept_to_as_far_as_can_be(server):
    reply = server.call(CHAT, {"messages": say("Hi")} | schema({"enum": [1], "not": {}}, strict=False))
    assert reply["choices"][0]["message"]["content"] == "1"
    assert reply["account"]["notes"] == ["in the schema, 'not' cannot be enforced"]


def test_a_template_without_tools_has_them_explained(speaker):
    server = speaker('<tool_call>\n{"name": "wait", "arguments": {}}\n</tool_call>')
    reply = server.call(CHAT, {"messages": say("Hi"), "tools": TOOLS})
    assert calls_of(reply["choices"][0]) == [("wait", {})]
    assert "the system message explains them" in reply["account"]["notes"][0]
    messages = [*say("Hi"), reply["choices"][0]["message"], {"role": "tool", "content": "Done."}]
    prompt = server.call("/apply-template", {"messages": messages, "tools": TOOLS})["prompt"]
    assert prompt.startswith("[system]You can call") and prompt.endswith(
        "[user]<tool_response>\nDone.\n</tool_response>"
    )
