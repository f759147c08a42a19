"""Which models are found, and whether what the catalog says of them is what loading then does."""

import re
import shutil
from pathlib import Path

import pytest
from gguf_files import write_gguf
from safetensors.torch import load_file
from tiny_checkpoints import decoder
from transformers import AutoConfig

from cli.program import Program
from cli.scripted_model import write_model
from server.harness import CHAT, say
from server.places import CATALOG, LOAD, UNLOAD, entries, files_in
from server.tiny_models import CONFIGS, write_tiny

DEVICE_HEADER = (Path(__file__).parents[2] / "src/hardware/device.h").read_text()
BACKEND_KINDS = re.findall(r"enum class BackendKind \{ (.*) \}", DEVICE_HEADER)[0].split(", ")


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    """A model of each kind of state, a large one, and a GGUF."""
    folder = tmp_path_factory.mktemp("shelf")
    for kind, config in CONFIGS.items():
        write_tiny(folder / kind, config)
    write_tiny(folder / "large", decoder("llama", intermediate_size=1 << 16))
    source = write_model(tmp_path_factory.mktemp("source"), mlp_bias=False, num_key_value_heads=1)
    tensors = {name: each for name, each in load_file(source / "model.safetensors").items() if "bias" not in name}
    write_gguf(folder / "m-Q8_0.gguf", AutoConfig.from_pretrained(source), tensors, {"": "Q8_0"})
    return folder


def test_models_are_found_in_each_place(places, serve_places, shelf, scripted, bin_dir):
    gguf = (shelf / "m-Q8_0.gguf").read_bytes()
    places.add_to_cache("owner/plain", files_in(scripted))
    places.add_to_cache("owner/both", {"m-Q8_0.gguf": gguf, "m.F16.gguf": gguf + b"\0", "mmproj-m.gguf": b""})
    places.add("a model é")
    places.add("team/nested")
    places.add(".hidden")
    for name in ["my models/loose.gguf", "my models/two/a.gguf", "my models/two/b.gguf", ".lmstudio/models/x/y/z.gguf"]:
        (places.home / name).parent.mkdir(parents=True, exist_ok=True)
        (places.home / name).write_bytes(gguf)
    shutil.copytree(scripted, places.folder / "owner/plain")

    found = entries(serve_places(scripted, "--alias", "mine"))
    assert [(name, entry["source"], entry["format"]) for name, entry in found.items()] == [
        ("mine", "given", "f32"),
        ("owner/both:Q8_0", "hub", "Q8_0"),
        ("owner/both:F16", "hub", "Q8_0"),
        ("owner/plain", "hub", "f32"),
        ("loose.gguf", "folder", "Q8_0"),
        ("a model é", "folder", "f32"),
        ("owner/plain~2", "folder", "f32"),
        ("team/nested", "folder", "f32"),
        ("two/a.gguf", "folder", "Q8_0"),
        ("two/b.gguf", "folder", "Q8_0"),
        ("x/y", "lmstudio", "Q8_0"),
    ]
    assert found["owner/plain"] == {
        "id": "owner/plain",
        "source": "hub",
        "family": "llama",
        "format": "f32",
        "size_bytes": sum(map(len, files_in(scripted).values())),
        "max_context": 32768,
        "complete": True,
        "runnable_on_backend": True,
        "fits": True,
        "reason": None,
        "removable": True,
        "state": "unloaded",
        "context": None,
        "memory_bytes": None,
    }
    server = serve_places()
    for name in list(found)[1:]:
        assert server.call(LOAD, {"model": name, "context": 16})["id"] == name

    lanefold = Program(bin_dir)
    listed = lanefold.json("list", *places.flags, **places.variables)
    assert [model["id"] for model in listed["models"]] == ["owner/both", "owner/plain"]
    assert [entry.items() < found[entry["id"]].items() for entry in listed["data"]] == [True] * 10
    rows = lanefold("list", *places.flags, **places.variables)[0].splitlines()
    assert rows[-1].split()[3:] == ["llama", "Q8_0", "lmstudio", "ready"]


def test_a_broken_folder_has_its_reason_and_hides_no_other(places, serve_places, scripted, bin_dir):
    cut = places.add("cut") / "model.safetensors"
    cut.write_bytes(cut.read_bytes()[:-100])
    (places.add("no tokenizer") / "tokenizer.json").unlink()
    (places.add("no weights") / "model.safetensors").unlink()
    (places.add("bad config") / "config.json").write_text("{")
    write_model(places.folder / "unknown", model_type="abacus")
    write_model(places.folder / "misshapen", intermediate_size=128)
    (places.folder / "empty").mkdir()
    (places.folder / "<b>\x1b.gguf").write_text("version https://git-lfs")
    places.add_to_cache("owner/half", {"config.json": b"{}"})
    looped = places.add_to_cache("owner/looped", {}) / "snapshots"
    shutil.rmtree(looped)
    looped.symlink_to("snapshots")
    places.add("whole")
    expected = {
        "cut": (False, "100 bytes short"),
        "no tokenizer": (False, "tokenizer.json"),
        "no weights": (False, "download the model's weights"),
        "bad config": (False, "not valid JSON"),
        "unknown": (True, "abacus"),
        "misshapen": (True, "gate_proj"),
        "empty": (False, "has no config.json"),
        "<b>\x1b.gguf": (False, "Git LFS pointer"),
        "owner/half": (False, "lanefold pull owner/half"),
        "owner/looped": (False, "symbolic links"),
    }

    server = serve_places(scripted)
    found = entries(server)
    assert set(found) == {*expected, "whole", "scripted"}
    for name, (complete, words) in expected.items():
        assert (found[name]["complete"], found[name]["runnable_on_backend"]) == (complete, False), name
        assert words in found[name]["reason"]
        assert words in server.refusal(CHAT, {"model": name, "messages": say("Hi")})
    assert [model["id"] for model in server.call("/v1/models")["data"]] == ["scripted", "whole"]
    assert server.chat(model="whole")["message"]["content"] == "I am whole"
    table = Program(bin_dir)("list", *places.flags, **places.variables)[0]
    assert "\x1b" not in table and "\ncut: " in table

    places.add("cut")
    assert entries(server)["cut"]["reason"] is None


def check_verdicts_against_loading(device, serve, places, shelf):
    outcomes = set()
    for disabled in ["", "fused_linear,fused_moe", "causal_conv", "paged_attention", "linear,fused_linear"]:
        flags = ["--models-dir", shelf, "--memory-limit", "20M", "--parallel", 1, "-c", 64]
        server = serve(*flags, device=device, LANEFOLD_DISABLE=disabled, **places.variables)
        for name, entry in entries(server).items():
            if not entry["runnable_on_backend"]:
                assert entry["reason"] in server.refusal(LOAD, {"model": name}) and "no port" in entry["reason"]
            elif not entry["fits"]:
                assert "does not fit" in server.refusal(LOAD, {"model": name}) and "to give" in entry["reason"]
            else:
                body = {"model": name, "prompt": [1, 2], "max_tokens": 1}
                assert server.call("/v1/completions", body)["account"]["device"].startswith(device)
            outcomes.add((disabled, entry["runnable_on_backend"], entry["fits"]))
    assert {("", True, True), ("", True, False), ("causal_conv", True, True), ("causal_conv", False, None)} < outcomes
    assert ("", False, None) not in outcomes


@pytest.mark.parametrize("kind", BACKEND_KINDS)
def test_the_verdict_is_what_loading_does_on_every_kind_of_back_end(kind, serve, places, shelf, bin_dir):
    lanefold = Program(bin_dir, kind)
    if any(each["backend"] == kind and each["usable"] for each in lanefold.json("devices")["devices"]):
        return check_verdicts_against_loading(kind, serve, places, shelf)
    refusal = lanefold.refusal("list", "--models-dir", shelf, **places.variables)
    assert refusal == lanefold.refusal("serve", shelf / "dense", "--port", 0)


@pytest.mark.parametrize("target", ["sm_80", "gfx1151"])
def test_the_verdict_is_what_loading_does_with_a_gpus_ports(target, serve, places, shelf, bin_dir):
    if not (bin_dir.parent / f"lib/lanefold/liblanefold-sim-{target}.so").exists():
        pytest.skip(f"the simulated {target} was not built; ./dev test builds it")
    check_verdicts_against_loading(f"sim:{target}", serve, places, shelf)


def test_a_plan_is_what_loading_then_takes(places, serve_places, bin_dir):
    folder = places.add("a")
    flags = ["--memory-limit", "12M", "--parallel", 2, "-t", 2]  # each thread has scratch of its own
    server = serve_places(*flags)
    plan = server.call(f"{CATALOG}/plan", {"model": "a", "context": 512})
    inspected = Program(bin_dir).json("inspect", folder, "-c", 512, *flags)
    assert (plan["fits"], plan["total_bytes"]) == (True, inspected["total_bytes"])
    assert server.call(LOAD, {"model": "a", "context": 512})["memory_bytes"] == plan["total_bytes"]
    assert server.call(CATALOG)["used_bytes"] == plan["total_bytes"]

    largest = plan["max_context"]
    assert f"use -c {largest}" in server.refusal(LOAD, {"model": "a", "context": largest + 16})
    assert "context must be" in server.refusal(LOAD, {"model": "a", "context": 0})
    assert entries(server)["a"]["context"] == 512
    assert (
        server.call(LOAD, {"model": "a", "context": largest})["context"] == entries(server)["a"]["context"] == largest
    )


def test_the_servers_context_is_lowered_to_a_models_own_limit(places, serve_places):
    write_model(places.folder / "short", max_position_embeddings=48)
    server = serve_places("-c", 64)
    assert entries(server)["short"]["fits"] and server.call(LOAD, {"model": "short"})["context"] == 48
    assert "choose from 1 to 48" in server.refusal(LOAD, {"model": "short", "context": 64})


def test_suggestions_are_marked_by_whether_they_fit(places, serve_places, scripted):
    suggested = serve_places("--memory-limit", "4G").call(CATALOG)["suggested"]
    assert [each["fits"] for each in suggested] == [each["size_bytes"] < 4 << 30 for each in suggested]
    assert {each["fits"] for each in suggested} == {True, False}
    places.add_to_cache(suggested[0]["id"], files_in(scripted))
    assert serve_places("--memory-limit", "4G").call(CATALOG)["suggested"] == suggested[1:]


def test_a_request_can_name_no_path(places, serve_places, scripted):
    inside = places.add("a")
    shutil.copytree(scripted, places.home / "outside")
    server = serve_places()
    for name in [str(inside), str(scripted), "../outside", "a/../../outside", "a/", "./a", "a\0", "owner/model"]:
        for path in [CHAT, LOAD, UNLOAD, f"{CATALOG}/plan", f"{CATALOG}/remove"]:
            error = server.call(path, {"model": name, "messages": say("Hi")}, 404)["error"]
            assert error["code"] == "model_not_found"
    assert places.hub.requests == [] and server.call(CATALOG)["used_bytes"] == 0


def test_flags_that_need_a_model_or_a_folder_are_refused(bin_dir, tmp_path):
    lanefold = Program(bin_dir)
    assert "is not a folder" in lanefold.refusal("list", "--models-dir", f"{tmp_path}:{tmp_path}/absent")
    assert "only to a MODEL" in lanefold.refusal("serve", "--alias", "a", code=2)
    assert "MODEL is missing" in lanefold.refusal("serve", "--estimate-memory", code=2)
