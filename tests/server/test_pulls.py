"""Pulling from a mock hub, and removing, through the server."""

import pytest

from checkpoint.hub.mock_hub import MODEL
from server.harness import wait_for
from server.places import CATALOG, LOAD, entries, files_in, loaded

PULL, PULLS, CANCEL, REMOVE = (f"{CATALOG}/{name}" for name in ["pull", "pulls", "pulls/cancel", "remove"])
NAMED = {"model": MODEL}
PART = 100_000


@pytest.fixture
def weights(places, scripted):
    places.hub.publish(files_in(scripted))
    return places.hub.files["model.safetensors"]


def pull_of(server, name=MODEL):
    return next(pull for pull in server.call(PULLS)["data"] if pull["id"] == name)


def ended(server, name=MODEL):
    wait_for(lambda: pull_of(server, name)["state"] != "running")
    return pull_of(server, name)


def pull_and_stall(server, hub):
    hub.pause_after = PART
    assert server.call(PULL, NAMED, 202)["state"] == "running"
    wait_for(lambda: pull_of(server)["done_bytes"] == PART)
    hub.pause_after = None


def test_a_pull_shows_its_progress_and_resumes_after_cancelling(places, serve_places, weights):
    server = serve_places()
    pull_and_stall(server, places.hub)
    progress = {
        "id": MODEL,
        "file": "model.safetensors",
        "done_bytes": PART,
        "total_bytes": len(weights),
        "error": None,
    }
    assert server.call(PULL, NAMED, 202) == progress | {"state": "running"}
    assert "cancel that first" in server.refusal(REMOVE, NAMED, 409)
    assert server.call(CANCEL, NAMED) == progress | {"state": "cancelled"}
    assert not entries(server)[MODEL]["complete"]

    server.call(PULL, NAMED, 202)
    assert ended(server) == progress | {"state": "done", "done_bytes": len(weights)}
    assert places.hub.store_offsets() == [0, PART] and len(server.call(PULLS)["data"]) == 1
    assert server.chat(model=MODEL)["message"]["content"] == "ok"

    assert server.call(REMOVE, NAMED) == {"id": MODEL}
    assert (entries(server), server.call(CATALOG)["used_bytes"]) == ({}, 0)
    assert not (places.cache / "models--owner--model").exists()


def test_a_failed_pull_leaves_the_loaded_model_serving(places, serve_places, weights):
    server = serve_places()
    server.call(PULL, NAMED, 202)
    ended(server)
    server.call(LOAD, NAMED)
    places.hub.publish(places.hub.files | {"model.safetensors": weights[::-1]})
    places.hub.substitute = bytes(len(weights))
    for name, words in [(MODEL, "wrong hash"), ("owner/absent", "check the spelling"), (f"{MODEL}:Q4_0", "no GGUF")]:
        server.call(PULL, {"model": name}, 202)
        pull = ended(server, name)
        assert pull["state"] == "failed" and words in pull["error"]
        assert loaded(server) == {MODEL} and server.chat(model=MODEL)["message"]["content"] == "ok"


def test_only_a_hub_id_is_pulled(places, serve_places):
    server = serve_places()
    for name in ["../x", "/models/x", "a/b/c", f"{places.hub.url}/{MODEL}", ""]:
        assert "is not a hub id" in server.refusal(PULL, {"model": name})
    assert "model is missing" in server.refusal(PULL, {})
    assert "no pull of" in server.refusal(CANCEL, NAMED, 404)
    assert (places.hub.requests, server.call(PULLS)["data"]) == ([], [])


def test_a_server_ends_although_a_pull_has_stalled(places, serve_places, weights):
    with serve_places(HF_HUB_DOWNLOAD_TIMEOUT="1000") as server:
        pull_and_stall(server, places.hub)


def test_removing_takes_only_what_it_names(places, serve_places, scripted):
    folder = places.add_to_cache(MODEL, {"m-Q4_0.gguf": b"four", "m-Q8_0.gguf": b"eight"})
    own = places.add("own")
    server = serve_places(scripted)
    for name in ["own", "scripted"]:
        assert "yours to delete" in server.refusal(REMOVE, {"model": name})
    server.call(REMOVE, {"model": f"{MODEL}:Q4_0"})
    assert list(files_in(folder / "blobs").values()) == [b"eight"]
    server.call(REMOVE, {"model": f"{MODEL}:Q8_0"})
    assert list(entries(server)) == ["scripted", "own"] and own.exists() and not folder.exists()
