import contextlib

import pytest
from playwright.sync_api import expect, sync_playwright

from cli.scripted_model import write_speaker
from web.browser import launch_options
from web.machine import start_server, write_endless

PATIENCE_MILLISECONDS = 60_000  # so that a hang fails, and a busy machine does not


@pytest.fixture(scope="module")
def browser():
    options = launch_options()
    if not options:
        pytest.skip("there is no Chromium; ./dev test fetches one")
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**options)


@pytest.fixture
def context(browser):
    """Fails a test in which the page threw, logged an error, broke its security policy or called another host."""
    problems = []

    def note_message(message):
        is_failed_call = message.text.startswith("Failed to load resource") and "/v1/" in message.location["url"]
        if message.type == "error" and not is_failed_call:
            problems.append(f"{message.text} at {message.location['url']}")

    def note_request(request):
        if "//127.0.0.1:" not in request.url:
            problems.append(f"a request for {request.url}")

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        context.on("console", note_message)
        context.on("weberror", lambda error: problems.append(str(error.error)))
        context.on("request", note_request)
        context.on("dialog", lambda dialog: dialog.accept())
        yield context
    assert problems == []


@pytest.fixture
def page(context):
    return context.new_page()


@pytest.fixture
def models(tmp_path):
    """A test may add to these before it starts the server."""
    folder = tmp_path / "models"
    write_speaker(folder / "aye", ["Yes, ", "indeed."])
    write_speaker(folder / "nay", ["No, ", "never."])
    write_endless(folder / "rambler", ["On ", "and ", "on.", "\n\n"])
    return folder


@pytest.fixture
def serve(bin_dir, models):
    with contextlib.ExitStack() as servers:
        yield lambda *arguments, **variables: servers.enter_context(
            start_server(bin_dir, models.parent, *arguments, **variables)
        )


@pytest.fixture
def chat(page, serve):
    """The page, open at a new chat with the model "aye"."""
    page.goto(f"{serve().url}/#chat")
    return page
