"""The Chat view, with models whose replies are scripted."""

import re

import pytest
from playwright.sync_api import expect

from cli.scripted_model import BROKEN, write_speaker
from web.browser import (
    answer_in,
    ask,
    button,
    change_settings,
    choose_model,
    go_to,
    notice,
    press,
    prompts,
    replies,
    row,
    saved_chats,
    send,
)
from web.machine import start_server

HTML = [
    "<script>document.title = 'ran'</script>\n\n",
    "<img src=x onerror=\"document.title = 'ran'\"> <b style='color: red'>bold</b>\n\n",
    "<iframe src='/health'></iframe><style>body { display: none }</style>\n\n",
    "<form action='/v1/catalog/unload'><input id=draft autofocus></form><svg onload=alert(1)>\n\n",
    "<pre><a href='javascript:alert(1)'>tag</a><!-- comment -->\n\n",
]
LINKS = "[bad](javascript:alert(1)) [own](/v1/models) [good](http://127.0.0.1:9/a) ![picture](http://127.0.0.1:9/b.png)"


@pytest.fixture
def reply_of(page, serve, models):
    def reply(*pieces, **options):
        page.goto(serve(write_speaker(models.parent / "speaker", pieces, **options)).url)
        return ask(page, "Speak")

    return reply


def test_a_reply_too_long_to_draw_at_once_is_drawn_to_its_end(page, reply_of):
    reply = reply_of(*("".join(f"# {part}.{line}\n\n" for line in range(30)) for part in range(20)))
    expect(reply.locator("h1")).to_have_count(600)
    expect(reply.locator("h1").last).to_be_in_viewport()


def test_markdown_is_rendered_and_code_can_be_copied(page, reply_of):
    code = 'if a < b:\n    print("&amp;")'
    reply = reply_of("# Title\n\n**bo", "ld** [late]\n\n- one\n", "- two\n\n| a |\n|---|\n| 1 |\n\n```python\n", code,
                     "\n```\n\n[late]: http://127.0.0.1:9/")  # fmt: skip
    for selector, texts in {
        "h1": ["Title"],
        "strong": ["bold"],
        "li": ["one", "two"],
        "td": ["1"],
        "a": ["late"],
    }.items():
        expect(reply.locator(selector)).to_have_text(texts)
    press(reply, "Copy code")
    expect(button(reply, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == code


def test_a_reply_full_of_html_stays_text(page, reply_of):
    answer = answer_in(reply_of(*HTML, LINKS))
    for piece in HTML:
        expect(answer).to_contain_text(piece.strip())
    tags = answer.locator("*").evaluate_all("nodes => nodes.map((node) => node.localName)")
    assert set(tags) == {"p", "a"}
    links = answer.get_by_role("link").evaluate_all("links => links.map((link) => [link.text, link.href, link.rel])")
    assert links == [
        ["good", "http://127.0.0.1:9/a", "noopener noreferrer"],
        ["picture", "http://127.0.0.1:9/b.png", "noopener noreferrer"],
    ]
    expect(page).to_have_title("lanefold")


def test_markdown_too_deep_to_parse_is_shown_as_it_is(reply_of):
    quotes = [">" * count for count in range(4000, 4005)]
    expect(reply_of(*quotes, " deep").locator("> .verbatim")).to_contain_text(">>>> deep")


def test_reasoning_is_folded(reply_of):
    reply = reply_of("<think>", "Let me see.", "</think>", "So.")
    expect(answer_in(reply)).to_have_text("So.")
    expect(reply.get_by_text("Let me see.")).to_be_hidden()
    reply.get_by_text("Reasoning").click()
    expect(reply.get_by_text("Let me see.")).to_be_visible()


def test_an_error_in_mid_reply_is_shown_after_what_came(reply_of):
    reply = reply_of("So far, ", BROKEN, "so good")
    expect(answer_in(reply)).to_contain_text("So far,")
    expect(reply).to_contain_text(re.compile("The reply failed: .*logits"))


def test_stop_ends_the_request_and_keeps_what_came(page, serve):
    server = serve()
    page.goto(f"{server.url}/#chat")
    choose_model(page, "rambler")
    reply = send(page, "Go on")
    expect(reply).to_contain_text("On and on.")
    press(page, "Stop")
    expect(reply).to_contain_text("Stopped")
    server.wait_until_idle()
    (model,) = server.call("/v1/internal/activity")["models"]
    assert model["generated_tokens_total"] < model["context"] - 100

    expect(reply).to_have_attribute("aria-busy", "false")
    shown = reply.text_content()
    page.reload()
    expect(replies(page)).to_have_text([shown])


def test_switch_models_regenerate_and_edit(chat):
    ask(chat, "First")
    choose_model(chat, "nay")
    ask(chat, "Second")
    expect(answer_in(replies(chat))).to_have_text(["Yes, indeed.", "No, never."])

    choose_model(chat, "aye")
    press(chat, "Regenerate")
    expect(answer_in(replies(chat))).to_have_text(["Yes, indeed.", "Yes, indeed."])

    button(chat, "Edit").first.click()
    chat.get_by_label("Edited message").fill("Changed")
    press(chat, "Send again")
    expect(prompts(chat)).to_have_text(["Changed"])
    expect(answer_in(replies(chat))).to_have_text(["Yes, indeed."])
    expect(saved_chats(chat)).to_have_text(["Changed"])


def test_settings_reach_the_request_and_stay_with_the_chat(chat):
    change_settings(chat, {"System prompt": "Be brief.", "Temperature": "0", "Most tokens": "1"})
    expect(ask(chat, "First")).to_contain_text("Cut off at the token limit")
    chat.reload()
    with chat.expect_request("**/v1/chat/completions") as request:
        ask(chat, "Second")
    turns = [("system", "Be brief."), ("user", "First"), ("assistant", "Yes, "), ("user", "Second")]
    messages = [{"role": role, "content": content} for role, content in turns]
    expected = {"model": "aye", "messages": messages, "temperature": 0, "max_tokens": 1, "stream": True}
    assert request.value.post_data_json == expected


def test_the_api_key_is_asked_for_and_kept_over_a_reload(page, serve):
    page.goto(serve("--api-key", "open sesame").url)
    press(page, "Not now")
    press(notice(page, "needs an API key"), "Enter key")
    for key in ["wrong", "open sesame"]:
        page.get_by_role("textbox", name="API key").fill(key)
        press(page, "Connect")
        if key == "wrong":
            expect(page.get_by_role("dialog")).to_contain_text("refused that key")
    press(row(page, "aye"), "Chat")
    page.reload()
    expect(answer_in(ask(page, "Well?"))).to_have_text("Yes, indeed.")


def test_a_lost_connection_is_shown_and_loses_nothing(page, serve, bin_dir, models, request):
    server = start_server(bin_dir, models.parent)
    request.addfinalizer(server.process.kill)
    page.goto(f"{server.url}/#chat")
    choose_model(page, "rambler")
    reply = send(page, "Go on")
    expect(reply).to_contain_text("On and on.")
    server.process.kill()
    server.process.wait()
    expect(reply).to_contain_text("the connection to the server was lost")
    expect(notice(page, "keeps trying")).to_be_visible()

    press(page, "Regenerate")
    expect(notice(page, "the chat is as it was")).to_be_visible()
    expect(reply).to_contain_text("On and on.")

    serve(LLAMA_ARG_PORT=str(server.port))
    expect(notice(page, "keeps trying")).to_have_count(0)
    page.reload()
    expect(reply).to_contain_text("On and on.")
    choose_model(page, "aye")
    press(page, "Regenerate")
    expect(answer_in(reply)).to_have_text("Yes, indeed.")


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            return
    pytest.fail(f"Tab never reached {target}")


def test_the_keyboard_is_enough(page, serve):
    page.goto(serve().url)
    tab_to(page, button(row(page, "rambler"), "Load"))
    page.keyboard.press("Enter")
    expect(button(row(page, "rambler"), "Unload")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    expect(page.get_by_role("textbox", name="Message")).to_be_focused()
    for key in ["a", "Shift+Enter", "b", "Enter"]:
        page.keyboard.press(key)
    expect(replies(page)).to_contain_text("On and on.")
    page.keyboard.press("Escape")
    expect(replies(page)).to_contain_text("Stopped")
    assert prompts(page).text_content() == "a\nb"

    tab_to(page, button(page, "Settings"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("System prompt")).to_be_focused()
    page.keyboard.press("Escape")
    tab_to(page, page.get_by_role("button", name="Delete a b"))
    page.keyboard.press("Enter")
    expect(saved_chats(page)).to_have_count(0)


def test_every_view_fits_a_phone(page, reply_of):
    page.set_viewport_size({"width": 320, "height": 600})
    reply_of("W" * 300, "\n\n```\n", "x" * 300)
    press(page, "Chats")
    saved_chats(page).click()
    expect(replies(page)).to_be_visible()
    for view, selector in {"Chat": "pre", "Models": ".memory .legend", "Activity": "#kernels td"}.items():
        go_to(page, view)
        expect(page.locator(selector).first).to_be_visible()
        overflows = "nodes => nodes.filter((node) => node.scrollWidth > node.clientWidth).map((node) => node.localName)"
        assert page.locator("html, main, .scroller").evaluate_all(overflows) == [], view
