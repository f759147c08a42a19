"""What a request may say, and what it gets, from scripted models."""

import json
import math

import pytest

from cli.scripted_model import BROKEN, END
from server.harness import CHAT, TEXT, say

HI = {"messages": say("Hi")}
THINKING = "{% for m in messages %}{{ m.content }}{% endfor %}{% if enable_thinking is false %}</think>{% endif %}"


@pytest.mark.parametrize(("pieces", "text"), [(["aEN", "D!b"], "a"), (["aEN"], "aEN")])
def test_a_stop_string_may_span_tokens(speaker, pieces, text):
    choice = speaker(*pieces).chat(stop=["END!"])
    assert (choice["message"]["content"], choice["finish_reason"]) == (text, "stop")


def test_a_stop_string_applies_to_the_answer_only(speaker):
    message = speaker("<think>", "the END! is near", "</think>", "\n\nSo END! x").chat(stop="END!")["message"]
    assert (message["reasoning_content"], message["content"]) == ("the END! is near", "So ")


def test_every_delta_is_whole_characters(speaker):
    server = speaker(*"🦀".encode())
    assert server.chat()["message"]["content"] == "🦀"
    assert server.chat(max_tokens=2)["message"]["content"] == "\ufffd"
    tokens = server.chat(logprobs=True)["logprobs"]["content"]
    assert bytes(byte for token in tokens for byte in token["bytes"]) == "🦀".encode()


@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
def test_a_token_limit_holds(server, field):
    choice = server.chat("~", **{field: 2})
    assert (choice["message"]["content"], choice["finish_reason"]) == ("~~", "length")


def test_a_full_context_ends_a_reply_and_says_so(server):
    reply = server.call(CHAT, {"messages": say("~")})
    assert (reply["choices"][0]["finish_reason"], reply["usage"]["total_tokens"]) == ("length", 65)
    assert "context of 64 tokens is full" in reply["account"]["notes"][0]


def test_usage_comes_in_a_last_chunk_without_choices(server):
    *chunks, last, done = server.stream(CHAT, HI | {"stream_options": {"include_usage": True}})
    assert (last["choices"], last["usage"]["completion_tokens"], done) == ([], 3, "[DONE]")
    assert all(chunk["usage"] is None for chunk in chunks)


def test_choices_are_independent_and_the_prompt_counts_once(server):
    body = HI | {"n": 3, "seed": 5, "temperature": 5, "max_tokens": 8, "ignore_eos": True}
    first, second = server.call(CHAT, body), server.call(CHAT, body)
    assert first["choices"] == second["choices"]
    assert len({choice["message"]["content"] for choice in first["choices"]}) == 3
    assert (first["usage"]["prompt_tokens"], first["usage"]["completion_tokens"]) == (len("[user]Hi"), 24)


def test_the_reported_seed_repeats_a_reply(server):
    body = HI | {"temperature": 5, "max_tokens": 8}
    first = server.call(CHAT, body)
    assert server.call(CHAT, body | {"seed": first["account"]["seed"]})["choices"] == first["choices"]


def test_text_parts_are_kept_in_order_and_an_image_is_refused(server):
    parts = [{"type": "text", "text": text} for text in "AB"]
    assert server.call("/apply-template", {"messages": say(parts)})["prompt"] == "[user]A\nB"
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    assert "takes only text" in server.refusal(CHAT, {"messages": say([*parts, image])})


def test_a_special_token_in_a_message_stays_text(server):
    assert server.call(CHAT, {"messages": say("<end>")})["usage"]["prompt_tokens"] == len("[user]<end>")
    assert server.call(TEXT, {"prompt": "<end>"})["usage"]["prompt_tokens"] == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_long_prompt_is_refused_with_both_numbers(server, stream):
    error = server.call(TEXT, {"prompt": "x" * 65, "stream": stream}, 400)["error"]
    assert error["code"] == "context_length_exceeded"
    assert "65" in error["message"] and "64" in error["message"]
    assert server.call(TEXT, {"prompt": "x" * 64})["usage"]["completion_tokens"] == 1


def test_a_failure_ends_only_its_own_request(speaker):
    server = speaker("a1", "b2", BROKEN, "c3")
    *chunks, last = server.stream(CHAT, HI)
    assert [chunk["choices"][0]["delta"]["content"] for chunk in chunks] == ["", "a1", "b2", BROKEN]
    assert "not numbers" in last["error"]["message"]
    assert "not numbers" in server.refusal(CHAT, HI, 500)
    assert server.chat(max_tokens=2)["message"]["content"] == "a1b2"
    server.wait_until_idle()


def test_biases_steer_and_logprobs_ignore_them(server):
    choice = server.chat(logit_bias={str(ord("z")): 100}, max_tokens=1, logprobs=True, top_logprobs=2)
    (token,) = choice["logprobs"]["content"]
    assert [token["token"], token["top_logprobs"][0]["token"]] == ["z", "o"]
    assert token["top_logprobs"][0]["logprob"] - token["logprob"] == pytest.approx(0.5 * math.sqrt(320), rel=0.01)
    assert server.call("/completion", {"prompt": "x", "n_predict": 1, "logit_bias": [[111, False]]})["content"] != "o"


def test_echo_scores_each_prompt_of_a_batch(server):
    body = {"prompt": [[*b"xok"], [*b"xk"]], "echo": True, "logprobs": 1, "max_tokens": 0}
    likely, unlikely = (choice["logprobs"] for choice in server.call(TEXT, body)["choices"])
    assert (likely["tokens"], likely["text_offset"], likely["token_logprobs"][0]) == (["x", "o", "k"], [0, 1, 2], None)
    assert likely["top_logprobs"][1] == {"o": likely["token_logprobs"][1]}
    assert max(unlikely["top_logprobs"][1], key=unlikely["top_logprobs"][1].get) == "o"
    assert unlikely["token_logprobs"][1] < -8 < -0.1 < likely["token_logprobs"][1]


def test_the_account_names_what_had_no_effect(server):
    body = {"messages": [{"role": "user", "content": "private words", "colour": 1}], "user": "u", "model": "other"}
    account = server.call(CHAT, body | {"reasoning_effort": "low", "temperature": 0, "top_p": 0.5})["account"]
    assert set(account["ignored_fields"]) == {"messages[].colour", "user", "model", "reasoning_effort", "top_p"}
    assert (account["device"], account["seed"]) == ("cpu", None)
    assert account["first_token_seconds"] > 0 and account["decode_tok_s"] > 0
    assert "no effect: " in server.log.splitlines()[-1] and "private" not in server.log


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, HI | {"reasoning_effort": "none"}),
        (CHAT, HI | {"chat_template_kwargs": {"enable_thinking": False}}),
        ("/v1/responses", {"input": "Hi", "reasoning": {"effort": "none"}}),
        ("/v1/messages", HI | {"thinking": {"type": "disabled"}}),
    ],
)
def test_each_protocol_switches_thinking_off(speaker, path, body):
    server = speaker("<think>", "Hmm", "</think>", "So.", template=THINKING, special=["<think>", "</think>"])
    assert "Hmm" in json.dumps(server.call(path, {key: body[key] for key in ["messages", "input"] if key in body}))
    reply = server.call(path, body)
    assert "Hmm" not in json.dumps(reply) and "So." in json.dumps(reply)
    assert reply["account"]["ignored_fields"] == []


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": []}, "at least one message"),
        ({"messages": [{"role": "chef", "content": ""}]}, "messages[0].role is 'chef'"),
        ({"messages": [{"role": "user"}]}, "messages[0].content is missing"),
        ({"temperature": -1}, "temperature must be a number from 0"),
        ({"temperature": "hot"}, "temperature must be a number"),
        ({"top_p": 1.5}, "top_p must be a number from 0 to 1"),
        ({"max_tokens": 2**40}, "max_tokens must be a whole number"),
        ({"n": 0}, "n must be a whole number from 1"),
        ({"seed": 0.5}, "seed must be a whole number"),
        ({"stop": [""]}, "stop must be"),
        ({"top_logprobs": 2}, "needs logprobs"),
        ({"logit_bias": {str(END + 1): 1}}, "token ids from 0 to 256"),
        ({"logit_bias": {"1": 101}}, "from -100 to 100"),
        ({"tool_choice": "required"}, "there are no tools"),
        ({"response_format": {"type": "yaml"}}, "response_format.type is 'yaml'"),
        ({"mirostat": 2}, "mirostat other than 0 is not supported"),
        ({"grammar": 'root ::= "a"'}, "would change the result"),
    ],
)
def test_a_bad_field_is_named(server, fields, words):
    assert words in server.refusal(CHAT, HI | fields)


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"prompt": "\xff"}', b"[" * 100000, b'{"prompt": [1e999]}'])
def test_a_body_that_is_no_request_is_refused(server, body):
    assert "the body" in server.refusal(TEXT, body)


def test_a_byte_order_mark_changes_nothing(server):
    assert server.call(TEXT, b'\xef\xbb\xbf{\r\n"prompt": "x"}')["choices"][0]["text"] == "ok"


def test_a_huge_body_is_refused_before_it_is_sent(server):
    assert "32.00 MiB" in server.refusal(TEXT, b"{", 413, headers={"Content-Length": str(2**25 + 1)})


def test_each_dialect_has_its_own_errors(server):
    assert set(server.call(CHAT, {}, 400)["error"]) == {"message", "type", "param", "code"}
    assert server.call("/v1/messages", {}, 400)["type"] == "error"
    assert server.call("/completion", {}, 400)["error"]["code"] == 400
    assert (server.status("/nowhere"), server.status(CHAT)) == (404, 405)


def test_llama_servers_routes(server):
    assert server.call("/health") == {"status": "ok"}
    assert server.call("/tokenize", {"content": "é<end>"}) == {"tokens": [0xC3, 0xA9, END]}
    assert server.call("/detokenize", {"tokens": [0xC3, 0xA9]}) == {"content": "é"}
    reply = server.call("/completion", {"prompt": [ord("x")], "n_probs": 1, "return_tokens": True})
    assert (reply["content"], reply["tokens"], reply["stop_type"]) == ("ok", [*b"ok"], "eos")
    assert reply["completion_probabilities"][0]["top_logprobs"][0]["token"] == "o"
    assert [(event["content"], event["stop"]) for event in server.stream("/completion", {"prompt": "x"})] == [
        ("o", False),
        ("k", False),
        ("", True),
    ]
    props = server.call("/props")
    assert (props["default_generation_settings"]["n_ctx"], props["devices"][0]["backend"]) == (64, "cpu")
    assert len(server.call("/slots")) == props["total_slots"]
    assert [(model["id"], model["max_model_len"]) for model in server.call("/v1/models")["data"]] == [("scripted", 64)]
