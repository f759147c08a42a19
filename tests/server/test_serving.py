"""Requests among each other, clients that misbehave, and the server's flags, guards and ending."""

import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from cli.program import Program
from cli.scripted_model import write_model
from server.harness import CHAT, TEXT, events_of, say, wait_for

ENDLESS = {"prompt": "~", "max_tokens": -1}
LONG = 1 << 20  # a context that a reply takes many minutes to fill


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "roomy", max_position_embeddings=LONG), "-c", LONG


def test_requests_that_outgrow_the_pool_all_finish(serve, scripted):
    server = serve(scripted, "--kv-tokens", 256, "--parallel", 4)
    reply = server.call(TEXT, {"prompt": [f"{i}~" for i in range(4)], "max_tokens": 98})
    assert [choice["text"] for choice in reply["choices"]] == ["~" * 98] * 4
    assert reply["account"]["preemptions"] > 0
    server.wait_until_idle()


def test_a_second_turn_reads_only_what_is_new(serve, scripted):
    server = serve(scripted)
    first = say("x" * 200)
    assert server.call(CHAT, {"messages": first})["account"]["reused_tokens"] == 0
    second = {"messages": [*first, {"role": "assistant", "content": "ok"}, *say("And?")]}
    assert server.call(CHAT, second)["usage"]["prompt_tokens_details"] == {"cached_tokens": 208}
    assert server.call(CHAT, second | {"cache_prompt": False})["account"]["reused_tokens"] == 0


@pytest.mark.parametrize("stream", [False, True])
def test_work_stops_when_a_client_leaves(serve, roomy, stream):
    server = serve(*roomy, "--parallel", 1)
    with closing(server.send(TEXT, ENDLESS | {"stream": stream})):
        wait_for(lambda: server.metric("tokens_predicted_total") > 2)
        with closing(server.send(TEXT, ENDLESS | {"stream": stream})):
            wait_for(lambda: server.metric("requests_deferred") == 1)
        wait_for(lambda: server.metric("requests_deferred") == 0)
    server.wait_until_idle()

    huge = {"prompt": "x" * (LONG // 2), "stream": stream}
    with closing(server.send(TEXT, huge)):
        wait_for(lambda: server.metric("prompt_tokens_total") > 2000)
    server.wait_until_idle()
    assert server.metric("prompt_tokens_total") < LONG // 2
    assert server.call(TEXT, {"prompt": "x" * 2000})["account"]["reused_tokens"] == 1984


def test_a_stream_moves_beside_a_huge_prompt_and_a_client_that_does_not_read(serve, roomy):
    server = serve(*roomy, "--sse-ping-interval", 1)
    with closing(server.send(TEXT, ENDLESS | {"stream": True, "logprobs": 20})) as deaf:
        deaf.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        wait_for(lambda: server.metric("tokens_predicted_total") > 12000)  # more than the sockets' buffers hold
        with server.open(TEXT, {"prompt": "x" * (LONG // 2), "stream": True}) as reading:
            assert server.call(TEXT, {"prompt": "~", "max_tokens": 20})["choices"][0]["text"] == "~" * 20
            assert reading.readline() == b": ping\n"


def test_a_full_queue_is_refused_at_once(serve, roomy):
    server = serve(*roomy, "--parallel", 1, "--max-queue", 1)
    with server.open(TEXT, ENDLESS | {"stream": True}), server.open(TEXT, ENDLESS | {"stream": True}):
        with server.open(TEXT, ENDLESS) as refused:
            assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
        assert server.call("/slots")[0]["is_processing"]
    server.wait_until_idle()
    assert server.call(TEXT, {"prompt": "x"})["choices"][0]["text"] == "ok"


def test_sigterm_lets_requests_finish_and_takes_no_more(serve, roomy):
    server = serve(*roomy, "--drain-timeout", 1000)
    with server.open(TEXT, ENDLESS | {"stream": True}) as endless, ThreadPoolExecutor() as pool:
        with server.open(TEXT, {"prompt": "~", "max_tokens": 3000, "stream": True}) as finite:
            server.process.send_signal(signal.SIGTERM)
            wait_for(lambda: server.status("/health") == 503)
            assert "shutting down" in server.refusal(TEXT, {"prompt": "x"}, 503)
            rest = pool.submit(list, events_of(endless))
            assert "".join(event["choices"][0]["text"] for event in list(events_of(finite))[:-1]) == "~" * 3000
        server.process.send_signal(signal.SIGTERM)
        assert rest.result()[-1]["error"]["code"] == "shutting_down"
    assert server.process.wait(60) == 0


def test_an_idle_server_has_every_thread_asleep(server):
    server.call(TEXT, {"prompt": "x"})
    tasks = Path(f"/proc/{server.process.pid}/task")

    def states():
        try:
            return {(task / "stat").read_text().split()[2] for task in tasks.iterdir()}
        except OSError:  # a connection's thread has just ended
            return None

    wait_for(lambda: all(states() == {"S"} for _ in range(50)))


def test_a_foreign_origin_or_host_is_refused_unless_allowed(serve, scripted, server):
    origin, host = {"Origin": "https://site.example"}, {"Host": "name.example:8080"}
    assert "--cors-origins" in server.refusal("/props", None, 403, headers=origin)
    assert "--allowed-hosts" in server.refusal("/props", None, 403, headers=host)
    assert server.status("/props", headers={"Origin": "null"}) == 403
    assert server.status("/props", headers={"Origin": server.url}) == 200

    by_origin = serve(scripted, "--cors-origins", origin["Origin"])
    with by_origin.open(CHAT, headers=origin, method="OPTIONS") as response:
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (204, origin["Origin"])
    by_host = serve(scripted, "--allowed-hosts", "NAME.example")
    assert [each.status("/props", headers=origin) for each in (by_origin, by_host)] == [200, 403]
    assert [each.status("/props", headers=host) for each in (by_origin, by_host)] == [403, 200]


def test_without_the_key_only_health_and_the_page_answer(serve, scripted, tmp_path):
    keys = tmp_path / "my keys.txt"
    keys.write_bytes(b"\xef\xbb\xbfone\r\n\r\ntwo\r\n")
    server = serve(scripted, "--api-key-file", keys)
    table = (Path(__file__).parents[2] / "src/server/service.cpp").read_text()
    routes = re.findall(r'"(GET|POST)", (?:\.path = )?"(/[^"]*)"', table)
    assert len(routes) == table.count("Route{") > 15
    is_open = ["/health", "/v1/health", "/", "/ui/index.html"]
    for method, pattern in [*routes, ("GET", "/nowhere")]:
        path = pattern.replace("*", "index.html")
        body: dict | None = {} if method == "POST" else None
        for headers in [{}, {"Authorization": "Bearer on"}, {"X-Api-Key": "onee"}]:
            assert server.status(path, body, headers) == (200 if path in is_open else 401)
        for headers in [{"Authorization": "Bearer one"}, {"X-Api-Key": "two"}]:
            assert server.status(path, body, headers) != 401
        assert server.status(path, body, {"X-Api-Key": "two", "Origin": "https://site.example"}) == 403


def test_llama_servers_flags_and_variables(serve, scripted):
    variables = {
        "LLAMA_ARG_MODEL": str(scripted),
        "LLAMA_ARG_CTX_SIZE": "96",
        "LLAMA_ARG_ALIAS": "a",
        "LLAMA_ARG_X": "1",
    }
    server = serve("-np", 3, "-ngl", 99, "--jinja", "-fa", "on", "--mlock", "-a", "b", "-n", 4, "-t", -1, **variables)
    props = server.call("/props")
    assert (props["model_alias"], props["total_slots"], props["default_generation_settings"]["n_ctx"]) == ("b", 3, 96)
    assert server.chat("~")["message"]["content"] == "~~~~"
    assert set(re.findall(r"(\S+) has no effect", server.log)) == {
        "LLAMA_ARG_X",
        "--flash-attn",
        "--mlock",
        "--n-gpu-layers",
    }


def test_the_estimate_is_what_is_loaded_and_a_misfit_is_refused(serve, scripted, bin_dir):
    lanefold = Program(bin_dir)
    plan = lanefold.json("serve", scripted, "--estimate-memory", "-c", 512)
    assert plan["total_bytes"] == serve(scripted, "-c", 512).call("/props")["memory_bytes"]
    assert plan["total_bytes"] == lanefold.json("inspect", scripted, "-c", 512, "--parallel", 8)["total_bytes"]
    out, err = lanefold("serve", scripted, "--estimate-memory", "--memory-limit", "1M", "--json", code=1)
    assert not json.loads(out)["fits"] and "does not fit" in err
    assert "raise --memory-limit" in lanefold.refusal("serve", scripted, "--port", 0, "--memory-limit", "1M")


def test_what_stops_a_start_is_named(server, scripted, bin_dir):
    lanefold = Program(bin_dir)
    assert "already in use" in lanefold.refusal("serve", scripted, "--port", server.port)
    assert "holds no key" in lanefold.refusal("serve", scripted, "--port", 0, "--api-key", " ")
    assert "holds no key" in lanefold.refusal("serve", scripted, "--port", 0, LLAMA_API_KEY="")
    assert "must be a JSON object" in lanefold.refusal("serve", scripted, "--chat-template-kwargs", "[]")


def test_binding_beyond_loopback_without_a_key_is_warned_of(scripted, bin_dir):
    """The plan does not fit, so the server ends before it accepts a connection."""
    arguments = ["serve", scripted, "--port", 0, "--memory-limit", "1M", "--host", "0.0.0.0"]
    assert "whoever can reach" in Program(bin_dir)(*arguments, code=1)[1]
    assert "whoever can reach" not in Program(bin_dir)(*arguments, "--api-key", "k", code=1)[1]


def test_a_shape_takes_token_ids(serve):
    server = serve("--shape", "llama-3.2-1b", "--format", "q4_0", "--layers", 1, "-c", 64)
    assert server.call(TEXT, {"prompt": [1, 2], "max_tokens": 3})["usage"]["completion_tokens"] == 3
    assert "send token ids" in server.refusal(TEXT, {"prompt": "text"})
