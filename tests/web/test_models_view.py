"""The Models and Activity views, and the way from an empty machine to a chat."""

import contextlib
import json
import re
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from playwright.sync_api import expect

from checkpoint.hub.mock_hub import MODEL, MockHub
from cli.scripted_model import write_model
from web.browser import answer_in, ask, button, change_settings, choose_model, go_to, notice, press, replies, row, send

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def hub_with():
    with contextlib.ExitStack() as hubs:
        yield lambda folder: hubs.enter_context(
            contextlib.closing(MockHub({file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}))
        )


def download(page, name):
    page.get_by_label("Model to download").fill(name)
    page.keyboard.press("Enter")


def test_a_real_model_is_pulled_loaded_and_chatted_with(page, serve, hub_with):
    files = snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"], ignore_patterns="*/*")
    page.goto(serve(HF_ENDPOINT=hub_with(Path(files)).url).url)
    download(page, MODEL)
    press(row(page, MODEL), "Load")
    expect(row(page, MODEL)).to_contain_text("Loaded")

    press(row(page, MODEL), "Chat")
    change_settings(page, {"Temperature": "0", "Most tokens": "24"})
    reply = ask(page, "What is the capital of France?")
    expect(answer_in(reply)).to_contain_text("Paris")
    expect(reply).to_contain_text(re.compile(rf"{MODEL} · cpu · [\d.,]+ tokens/s · \d+ of [\d,]+ tokens of context"))

    shown = reply.text_content()
    page.reload()
    expect(replies(page)).to_have_text([shown])


def test_a_pull_shows_progress_and_can_be_cancelled_resumed_and_removed(page, serve, models, hub_with):
    hub = hub_with(models / "nay")
    hub.pause_after = 300_000
    page.goto(serve(HF_ENDPOINT=hub.url).url)
    download(page, MODEL)
    pull = row(page, MODEL, of="Downloads")
    expect(pull.get_by_role("progressbar")).to_have_attribute("value", re.compile(r"0\.[1-9]"))
    page.reload()
    press(pull, "Cancel")
    expect(pull).to_contain_text("Cancelled")

    hub.pause_after = None
    press(pull, "Try again")
    expect(row(page, MODEL)).to_contain_text("Ready")
    expect(pull).to_have_count(0)
    press(row(page, MODEL), "Remove")
    expect(row(page, MODEL)).to_have_count(0)


def test_a_failed_pull_or_load_is_explained_and_leaves_the_loaded_model_serving(page, serve, models, hub_with):
    page.goto(serve(HF_ENDPOINT=hub_with(models / "nay").url).url)
    press(row(page, "aye"), "Load")
    download(page, "owner/absent")
    expect(row(page, "owner/absent", of="Downloads").locator(".problem")).to_contain_text("owner/absent")
    (models / "nay/tokenizer.json").write_text("{")
    press(row(page, "nay"), "Load")
    expect(notice(page, "Could not load nay")).to_contain_text("tokenizer.json")

    expect(row(page, "aye")).to_contain_text("Loaded")
    press(row(page, "aye"), "Chat")
    expect(answer_in(ask(page, "Well?"))).to_have_text("Yes, indeed.")


def test_a_broken_folder_is_listed_with_its_reason_and_names_stay_text(page, serve, models):
    name = "<img src=x onerror=alert(1)> & <b>bold"
    write_model(models / name)
    (write_model(models / "broken") / "config.json").write_text("{")
    page.goto(serve().url)
    expect(row(page, "broken").locator(".problem")).to_contain_text("config.json")
    expect(button(row(page, "broken"), "Chat")).to_have_count(0)

    page.get_by_label("Filter models").fill("BOLD")
    expect(page.locator("#model-list h3")).to_have_text([name])
    press(row(page, name), "Chat")
    expect(ask(page, "Hi")).to_contain_text(f"{name} · cpu")
    go_to(page, "Activity")
    expect(page.get_by_label("Loaded model")).to_have_value(name)
    expect(page.locator("#kernels")).to_contain_text("attention")
    expect(page.locator("b, img[onerror]")).to_have_count(0)


def test_the_memory_bar_follows_the_slider_and_the_model_loads_with_that_context(page, serve, models):
    config = models / "aye/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 2**20}))
    server = serve("--memory-limit", "128MiB")
    page.goto(server.url)
    model = row(page, "aye")
    slider = model.get_by_role("slider")
    expect(slider).to_be_enabled()

    slider.press("End")
    expect(model).to_contain_text("1,048,576 tokens")
    expect(model).to_contain_text("of 128 MiB, so it does not fit")
    expect(model.locator(".excess")).to_be_visible()
    slider.press("Home")
    slider.press("ArrowRight")
    plan = server.call("/v1/catalog/plan", {"model": "aye", "context": 512})
    expect(model).to_contain_text(f"KV cache {plan['kv_bytes'] / 2**20:g} MiB")
    expect(model.locator(".excess")).to_have_count(0)

    press(model, "Load")
    expect(model).to_contain_text("context of 512 tokens")
    press(model, "Unload")
    expect(model).to_contain_text("Ready")
    assert server.call("/v1/internal/activity")["models"] == []


def test_activity_shows_a_running_request_and_why_a_device_is_unused(page, serve):
    server = serve()
    page.goto(f"{server.url}/#chat")
    choose_model(page, "rambler")
    send(page, "Go on")
    go_to(page, "Activity")
    expect(page.get_by_role("figure", name="Queue")).to_contain_text("1 running, 0 waiting")
    for plot in ["Generation", "KV cache"]:
        expect(page.get_by_role("figure", name=plot).locator(".reading")).to_have_text(re.compile("^[1-9]"))
    expect(page.locator("#speculation")).not_to_be_empty()
    expect(page.locator("#kernels tr")).to_have_count(len(server.call("/v1/internal/kernels?model=rambler")["data"]))

    activity = server.call("/v1/internal/activity")
    expect(row(page, activity["device"]["name"], of="Devices")).to_contain_text("In use")
    reasons = [device["reason"] or "" for device in activity["devices"]]
    expect(page.locator("#device-list .problem")).to_have_text(reasons)
