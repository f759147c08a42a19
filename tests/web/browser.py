"""Finds Chromium, and does on the page what several tests do."""

import os
import shutil
from pathlib import Path

from playwright.sync_api import expect

UNPACKED = Path(__file__).resolve().parents[2] / ".dev/chromium/usr/lib"


def launch_options():
    """For the machine's own browser, or else the one that ./dev unpacked. None if there is neither."""
    if own := shutil.which("chromium") or shutil.which("google-chrome"):
        return {"executable_path": own}
    if not UNPACKED.is_dir():
        return None
    libraries = ":".join(sorted({str(library.parent) for library in UNPACKED.rglob("*.so*")}))
    return {
        "executable_path": UNPACKED / "chromium/chromium-headless-shell",
        "env": os.environ | {"LD_LIBRARY_PATH": libraries},
    }


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def press(scope, name):
    button(scope, name).click()


def go_to(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()


def row(page, name, of="Models on this machine"):
    return page.get_by_role("list", name=of).get_by_role("listitem").filter(has=page.get_by_text(name, exact=True))


def notice(page, text):
    return page.get_by_role("alert").filter(has_text=text)


def prompts(page):
    return page.locator(".prompt .bubble")


def replies(page):
    return page.get_by_role("article", name="Reply")


def answer_in(reply):
    return reply.locator("> .markdown")


def saved_chats(page):
    return page.get_by_role("complementary").get_by_role("link")


def choose_model(page, name):
    page.get_by_role("combobox", name="Model", exact=True).select_option(name)


def send(page, text):
    """Gives the reply as soon as it has a place on the page."""
    expect(button(page, "Send")).to_be_enabled()
    count = replies(page).count()
    page.get_by_role("textbox", name="Message", exact=True).fill(text)
    page.keyboard.press("Enter")
    expect(replies(page)).to_have_count(count + 1)
    return replies(page).nth(count)


def ask(page, text):
    """Gives the reply once it has ended."""
    reply = send(page, text)
    expect(reply).to_have_attribute("aria-busy", "false")
    return reply


def change_settings(page, values):
    page.get_by_role("button", name="Settings").click()
    for label, value in values.items():
        page.get_by_label(label).fill(value)
    press(page, "Save")
