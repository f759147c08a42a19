"""Several models within one budget."""

import re
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from cli.program import Program
from cli.scripted_model import write_model
from server.harness import CHAT, TEXT, events_of, say, wait_for
from server.places import CATALOG, LOAD, UNLOAD, entries, loaded

LONG = 1 << 20  # a context that a reply takes many minutes to fill
ENDLESS = {"prompt": "~", "max_tokens": -1, "stream": True}


@pytest.fixture
def room_for(places, serve_places, bin_dir):
    """Serves the models "a" to "c", with a budget that holds only so many of them."""

    def serve(count, *more, context=64):
        for name in "abc":
            if context == LONG:
                write_model(places.folder / name, max_position_embeddings=LONG)
            else:
                places.add(name)
        flags = ["-c", context, "--kv-tokens", context]
        each = Program(bin_dir).json("serve", places.folder / "a", *flags, "--estimate-memory")["total_bytes"]
        return serve_places(*flags, "--memory-limit", each * count + each // 2, *more)

    return serve


def answer(server, name):
    reply = server.call(CHAT, {"model": name, "messages": say("Hi")})
    return reply["model"], reply["choices"][0]["message"]["content"], reply["account"]["ignored_fields"]


def state_of(server, name):
    return entries(server)[name]["state"]


def test_a_name_loads_its_model_and_the_one_used_longest_ago_makes_room(room_for):
    server = room_for(2)
    assert loaded(server) == set() and "none is loaded" in server.refusal(CHAT, {"messages": say("Hi")})
    for name, kept in [("a", "a"), ("b", "ab"), ("a", "ab"), ("c", "ac"), ("b", "bc")]:
        assert answer(server, name) == (name, f"I am {name}", [])
        assert server.call(f"/props?model={kept[0]}")["model_alias"] == kept[0]  # which is no use of it
        assert loaded(server) == set(kept)
    catalog = server.call(CATALOG)
    assert (
        catalog["used_bytes"] == sum(each["memory_bytes"] or 0 for each in catalog["data"]) <= catalog["budget_bytes"]
    )
    assert answer(server, None)[0] == server.call("/props")["model_alias"] == "b"
    contexts = {model["id"]: model["max_model_len"] for model in server.call("/v1/models")["data"]}
    assert contexts == {"a": None, "b": 64, "c": 64}

    assert server.call(UNLOAD, {"model": "b"}) == server.call(UNLOAD, {"model": "b"}) == {"id": "b"}
    assert loaded(server) == {"c"} and "is not loaded" in server.refusal("/metrics?model=b", None, 404)


def test_an_unknown_name_goes_to_the_given_model_and_is_reported(room_for, places):
    server = room_for(1, places.folder / "a")
    assert answer(server, "b") == ("b", "I am b", []) and loaded(server) == {"b"}
    assert answer(server, "gpt-4o") == answer(server, str(places.folder / "b")) == ("a", "I am a", ["model"])
    assert list(entries(server)) == ["a", "b", "c"] and server.call(CATALOG)["default_model"] == "a"


def test_many_clients_share_one_place_among_three_models(room_for):
    server = room_for(1)
    names = "abc" * 40
    with ThreadPoolExecutor(24) as pool:
        assert [text for _, text, _ in pool.map(lambda name: answer(server, name), names)] == [
            f"I am {n}" for n in names
        ]
    changes = re.findall(r"^(loading|unloaded) ", server.log, re.MULTILINE)
    assert changes == ["loading", "unloaded"] * (len(changes) // 2) + ["loading"]


@pytest.mark.parametrize(("path", "name"), [(LOAD, "b"), (UNLOAD, "a")])
def test_a_request_in_flight_finishes_before_its_model_goes(room_for, path, name):
    server = room_for(1, context=LONG)
    with ThreadPoolExecutor() as pool:
        with server.open(TEXT, ENDLESS | {"model": "a"}) as stream:
            change = pool.submit(server.call, path, {"model": name})
            later = server.metric("tokens_predicted_total") + 3000
            for _, event in zip(range(int(later)), events_of(stream), strict=False):
                assert event["choices"][0]["text"] == "~"
            assert not change.done() and loaded(server) == {"a"}
        assert change.result()["id"] == name
    assert loaded(server) == {name} - {"a"}


def test_an_idle_model_goes_before_an_older_one_that_is_busy(room_for):
    server = room_for(2, context=LONG)
    with server.open(TEXT, ENDLESS | {"model": "a"}):
        for name in "bc":
            server.call(LOAD, {"model": name})
        assert loaded(server) == {"a", "c"}


def test_a_client_that_stops_waiting_unloads_nothing(room_for):
    server = room_for(1, "--max-queue", 0, context=LONG)
    with server.open(TEXT, ENDLESS | {"model": "a"}):
        with closing(server.send(LOAD, {"model": "b"})):
            wait_for(lambda: state_of(server, "b") == "loading")
            assert "wait for a model to load" in server.refusal(LOAD, {"model": "c"}, 429)
        wait_for(lambda: state_of(server, "b") == "unloaded")
        assert answer(server, "a")[1] == "ok" and "unloaded" not in server.log


def test_sigterm_turns_away_those_who_wait_for_a_load(room_for):
    server = room_for(1, context=LONG)
    with server.open(TEXT, ENDLESS | {"model": "a"}), closing(server.send(LOAD, {"model": "b"})) as waiting:
        wait_for(lambda: state_of(server, "b") == "loading")
        server.process.send_signal(signal.SIGTERM)
        assert waiting.getresponse().status == 503
    assert server.process.wait(60) == 0


def test_a_load_that_is_refused_unloads_nothing(room_for, places):
    server = room_for(1)
    (places.folder / "b/tokenizer.json").write_text("{}")
    answer(server, "a")
    assert "tokenizer.json" in server.refusal(LOAD, {"model": "b"})
    assert answer(server, "a")[1] == "I am a" and "unloaded" not in server.log


def test_a_load_that_fails_after_making_room_brings_the_other_back(places, serve_places, bin_dir):
    places.add("small")
    big = write_model(places.folder / "big", max_position_embeddings=4 * LONG)
    needed = Program(bin_dir).json("inspect", big, "-c", 4 * LONG)["total_bytes"]
    server = serve_places("--parallel", 1, "--memory-limit", needed)
    server.call(LOAD, {"model": "small", "context": 48})
    mapped = int(re.findall(r"VmSize:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0]) << 10
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (mapped + needed // 2,) * 2)

    assert "big failed to load" in server.refusal(LOAD, {"model": "big", "context": 4 * LONG}, 500)
    assert "unloaded small" in server.log and entries(server)["small"]["context"] == 48
    assert answer(server, "small")[1] == "I am small"


def test_activity_and_kernels_tell_of_the_loaded_models(room_for, places, bin_dir):
    server = room_for(2, context=LONG)
    assert server.call("/v1/internal/activity")["models"] == server.call("/v1/internal/kernels")["data"] == []
    assert (server.call("/props")["device"]["id"], server.call("/slots"), server.metric("n_decode_total")) == (
        "cpu",
        [],
        0,
    )
    with server.open(TEXT, ENDLESS | {"model": "b"}) as stream:
        stream.readline()
        (model,) = server.call("/v1/internal/activity")["models"]
    assert (model["id"], model["running"], model["kv_tokens"], model["prompt_tokens_total"]) == ("b", 1, LONG, 1)
    assert model["kv_tokens_used"] > 0 and model["generated_tokens_total"] > 0

    ports = {row["port"]: row["rows"] for row in server.call("/v1/internal/kernels?model=b")["data"]}
    bindings = Program(bin_dir).json("kernels", places.folder / "b", "-c", LONG)["bindings"]
    assert set(ports) == {port for binding in bindings for port in binding["ports"]}
    assert "1-512" in ports.values() and server.status("/v1/internal/kernels?model=a") == 404
