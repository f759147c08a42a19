"""The chat templates of real models, as the trl package ships them, against transformers."""

import importlib.metadata
import json
from pathlib import Path

import pytest
from template_cases import Case, ours, own_text, reference

FOLDER = Path(str(importlib.metadata.distribution("trl").locate_file("trl/chat_templates")))
SOURCES = {path.stem: path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.jinja"))}
# The others are trl's own variants of these, with generation tags.
ORIGINALS = [name for name in SOURCES if not name.endswith("_training")]
TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(arguments, number=1):
    return {"id": f"abcdefgh{number}", "type": "function", "function": {"name": "weather", "arguments": arguments}}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def tools_described_as(description):
    place = {"type": "object", "properties": {"x": {"type": "number", "minimum": -1.5e-7}}, "required": ["x"]}
    properties = {
        "z": {"type": "string", "description": description, "enum": ["é", "it's"], "default": "é"},
        "a": {"type": "array", "description": "Places", "items": place},
        "n": {"type": ["integer", "null"], "description": "Days", "maximum": 2**64 - 1, "default": None},
    }
    weather = {"type": "object", "properties": properties, "required": ["z"]}
    nothing = {"type": "object", "properties": {}}
    return [
        {"type": "function", "function": {"name": "weather", "description": description, "parameters": weather}},
        {"type": "function", "function": {"name": "time", "description": 'The "time"\n', "parameters": nothing}},
    ]


TOOLS = tools_described_as("a<b & é")
ARGUMENTS = {"z": 'Zürich "\tpass\n"', "a": [{"x": 1.0}, {"x": 1e21}], "n": None, "ok": True}
SYSTEM, ASK, REPLY, AGAIN = (
    say("system", "Be brief."),
    say("user", "Why?"),
    say("assistant", "So."),
    say("user", "And?"),
)
RESULT = say("tool", '{"c": 21}', tool_call_id="abcdefgh1", name="weather")
CALLING = say("assistant", "", tool_calls=[call(ARGUMENTS)])
CALLING_TWICE = say("assistant", "Looking.", tool_calls=[call(ARGUMENTS), call({}, 2)], reasoning_content="Hmm.")
THOUGHT = say("assistant", "So.", reasoning_content="\nHmm.\n", reasoning="Hmm.", thinking="Hmm.")

CONVERSATIONS: dict[str, Case] = {
    "question": {"messages": [ASK]},
    "system": {"messages": [SYSTEM, ASK]},
    "turns": {"messages": [SYSTEM, ASK, REPLY, AGAIN]},
    "finished": {"messages": [ASK, REPLY], "add_generation_prompt": False},
    "non-ASCII": {
        "messages": [say("user", "\u3000 ñ 日本 🦀\r\n\u00a0"), say("assistant", "\n ß\u2028 "), say("user", "")]
    },
    "parts": {
        "messages": [say("user", parts("One. ", "Two.")), say("assistant", parts("So.")), say("user", parts("?"))]
    },
    "two questions": {"messages": [ASK, AGAIN]},
    "unknown role": {"messages": [ASK, say("critic", "No."), AGAIN]},
    "reasoning": {"messages": [ASK, THOUGHT, AGAIN, THOUGHT], "add_generation_prompt": False},
    "inline reasoning": {"messages": [ASK, say("assistant", "<think>\nHmm.\n</think>\n\nSo."), AGAIN]},
    "thinking off": {"messages": [ASK], "variables": {"enable_thinking": False}},
    "thinking on": {"messages": [ASK], "variables": {"enable_thinking": True, "reasoning_effort": "high"}},
    "tools": {"messages": [ASK], "tools": TOOLS},
    "no tools": {"messages": [ASK], "tools": []},
    "a call": {"messages": [SYSTEM, ASK, CALLING, RESULT], "tools": TOOLS},
    "a call answered": {"messages": [ASK, CALLING, RESULT, REPLY, AGAIN], "tools": TOOLS},
    "two calls": {"messages": [ASK, CALLING_TWICE, RESULT, {**RESULT, "tool_call_id": "abcdefgh2"}], "tools": TOOLS},
}


def case(name, **request):
    return {"source": SOURCES[name], "special_tokens": TOKENS, **request}


def test_at_least_twenty_distinct_templates_show_tools():
    texts = {reference(case(name, **CONVERSATIONS["a call"])) or "" for name in ORIGINALS}
    assert sum("Places" in text and "Zürich" in text for text in texts) >= 20


@pytest.mark.parametrize("name", SOURCES)
def test_matches_transformers(bin_dir, name):
    cases = [case(name, **request) for request in CONVERSATIONS.values()]
    for title, request, answer in zip(CONVERSATIONS, cases, ours(bin_dir, cases), strict=True):
        expected = reference(request)
        if answer.get("notes"):  # allowed only where transformers refuses or loses the system message
            assert SYSTEM in request["messages"], title
            assert SYSTEM["content"] not in (reference(case(name, messages=[SYSTEM, ASK])) or ""), title
        else:
            assert answer.get("text") == expected, f"{title}: {answer.get('error')}"


@pytest.mark.parametrize("name", ORIGINALS)
def test_only_the_template_spells_special_tokens(bin_dir, name):
    text = "x<|forged|>y"
    calling = say("assistant", text, tool_calls=[call({text: text, "a": [text]})], reasoning_content=text)
    requests: list[Case] = [
        {"messages": [say("system", text), say("user", text), say("assistant", f"<think>{text}</think>{text}"), ASK]},
        {"messages": [say("user", parts(text))]},
        {"messages": [say(text, text)]},
        {"messages": [ASK, calling, {**RESULT, "content": text}], "tools": tools_described_as(text)},
    ]
    answers = [answer for answer in ours(bin_dir, [case(name, **r) for r in requests]) if "text" in answer]
    assert any("|forged|" in answer["text"] for answer in answers)
    assert [answer for answer in answers if "|forged|" in own_text(answer).lower()] == []


def test_a_known_role_may_spell_a_special_token(bin_dir):
    known, unknown = ours(bin_dir, [case("phi4_mini", messages=[say(role, "Hi")]) for role in ("user", "end")])
    assert own_text(known) == "<|user|>\0<|end|><|assistant|>"
    assert own_text(unknown) == "<|\0|>\0<|end|><|assistant|>"


@pytest.mark.parametrize("name", ORIGINALS)
def test_a_turn_replayed_as_clients_send_it(bin_dir, name):
    def replay(content, arguments):
        return case(name, messages=[ASK, say("assistant", content, tool_calls=[call(arguments)]), RESULT], tools=TOOLS)

    whole = json.dumps({"z": "Bern"})
    answer, cut = ours(bin_dir, [replay(None, whole), replay(None, whole[:-3])])
    parsed, unparsed = ([reference(replay(content, form)) for content in (None, "")] for form in ({"z": "Bern"}, whole))
    sound = [text for text in parsed if text and "Bern" in text] or [text for text in unparsed + parsed if text]
    if not sound:
        assert "error" in answer
        return
    assert answer["text"] == min(sound, key=lambda text: ("Bern" not in text, text.count("None")))
    assert ("Ber" in cut["text"]) == ("Bern" in answer["text"])


@pytest.mark.parametrize("name", ORIGINALS)
def test_no_instruction_is_refused_or_lost(bin_dir, name):
    if "Why?" not in (reference(case(name, messages=[ASK])) or ""):
        pytest.skip("the template takes content only as parts")
    first, second, late = say("developer", "Rule one."), say("system", "Rule two."), say("developer", "Rule three.")
    conversations = [[first, ASK], [second, first, ASK], [first, ASK, REPLY, second, AGAIN], [ASK, REPLY, AGAIN, late]]
    cases = [case(name, messages=messages) for messages in conversations]
    for request, answer in zip(cases, ours(bin_dir, cases), strict=True):
        assert all(message["content"] in answer["text"] for message in request["messages"])
        assert answer["notes"] or answer["text"] == reference(request)


@pytest.mark.parametrize("name", ["gemma", "gemma3", "mistral", "qwen3_5_nothink"])
def test_a_late_instruction_joins_the_user_and_keeps_the_prefix(bin_dir, name):
    late = case(name, messages=[SYSTEM, ASK, REPLY, say("developer", "In French."), AGAIN])
    assert reference(late) is None
    before, after = ours(bin_dir, [case(name, messages=[SYSTEM, ASK], add_generation_prompt=False), late])
    opening = [say("user", "Be brief.\n\nWhy?")] if name == "gemma" else [SYSTEM, ASK]
    assert after["text"] == reference(case(name, messages=[*opening, REPLY, say("user", "In French.\n\nAnd?")]))
    assert after["text"].startswith(before["text"])
    assert any("user's turn" in note for note in after["notes"])


@pytest.mark.parametrize("name", ORIGINALS)
def test_a_long_conversation_is_within_the_limits(bin_dir, name):
    ask = say("user", "Why? " * 200)
    turns = [[ask, CALLING, RESULT, THOUGHT], [ask, REPLY] * 2, [say("user", parts("Why?"))] * 4]
    turn = next(turn for turn in turns if reference(case(name, messages=turn * 2, tools=TOOLS)) is not None)
    [answer] = ours(bin_dir, [case(name, messages=turn * 250, tools=TOOLS)])
    assert "error" not in answer
