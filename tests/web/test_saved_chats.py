"""Chats in the browser's storage, and in export files."""

import json

import pytest
from playwright.sync_api import expect

from web.browser import answer_in, ask, choose_model, notice, press, prompts, replies, saved_chats, send

# What version 1 wrote. Later versions must go on reading it.
CHAT = {
    "updated": 1767225600000,
    "model": "aye",
    "system": "Be brief.",
    "sampling": {"temperature": 0.5},
    "messages": [
        {"role": "user", "content": "Grüß dich 👋"},
        {
            "role": "assistant",
            "content": "Hello.",
            "reasoning": "A greeting.",
            "model": "aye",
            "ending": "complete",
            "account": {"device": "cpu", "tokens": 30, "context": 4096, "speed": 12.5},
        },
    ],
}
EXPORT = {"format": "lanefold-chats", "version": 1, "chats": [CHAT]}

IN_STORAGE = """async ([version, additions]) => {
  const resultOf = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
  const database = await resultOf(indexedDB.open("lanefold", version));
  const store = database.transaction("chats", "readwrite").objectStore("chats");
  for (const [id, text] of Object.entries(additions)) store.put(text, id);
  return resultOf(store.getAll()).finally(() => database.close());
}"""


def stored(page, version=1, **additions):
    return page.evaluate(IN_STORAGE, [version, additions])


def import_file(page, contents):
    with page.expect_file_chooser() as chooser:
        press(page, "Import")
    chooser.value.set_files({"name": "chats.json", "mimeType": "application/json", "buffer": contents})


def exported(page, label="Export"):
    with page.expect_download() as download:
        press(page, label)
    return download.value.path().read_bytes()


def test_an_export_is_imported_whole_and_only_once(chat):
    ask(chat, "Mine")
    import_file(chat, json.dumps(EXPORT, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"))
    expect(saved_chats(chat)).to_have_text(["Mine", "Grüß dich 👋"])
    contents = exported(chat)
    assert CHAT in json.loads(contents)["chats"]

    chat.get_by_role("button", name="Delete Mine").click()
    expect(replies(chat)).to_have_count(0)
    import_file(chat, contents)
    expect(notice(chat, "Imported 1 chat, and skipped 1 already here")).to_be_visible()
    chat.reload()
    expect(saved_chats(chat)).to_have_text(["Mine", "Grüß dich 👋"])
    saved_chats(chat).last.click()
    expect(replies(chat)).to_contain_text("aye · cpu · 12.5 tokens/s · 30 of 4,096 tokens of context")


def test_a_bad_file_is_refused_whole_with_the_reason(chat, tmp_path):
    ask(chat, "Mine")
    no_text = CHAT | {"messages": [{"role": "user", "content": 7}]}
    for contents, reason in [
        (b"", "not JSON"),
        (EXPORT | {"version": 2}, "a newer lanefold wrote it, in version 2"),
        (json.dumps(EXPORT).encode("utf-16"), "not JSON in UTF-8"),
        (None, "not an export"),
        (EXPORT | {"version": "one"}, "version is missing or not valid"),
        (EXPORT | {"chats": [CHAT, no_text]}, "chats[1].messages[0].content is not text"),
        (EXPORT | {"chats": [CHAT | {"sampling": {"n": 9}}]}, "chats[0].sampling has the unknown field 'n'"),
    ]:
        import_file(chat, contents if isinstance(contents, bytes) else json.dumps(contents).encode())
        expect(notice(chat, "Nothing was imported from chats.json")).to_contain_text(reason)
    with (tmp_path / "large.json").open("wb") as large:
        large.truncate(256 * 2**20 + 1)
    chat.locator("#import-file").set_input_files(tmp_path / "large.json")
    expect(notice(chat, "larger than the limit of 256 MiB")).to_be_visible()
    expect(saved_chats(chat)).to_have_text(["Mine"])


def test_a_broken_record_is_left_alone_and_hides_no_other(chat):
    ask(chat, "Mine")
    stored(chat, broken='{"messages": [', sound=json.dumps(CHAT))
    chat.reload()
    expect(notice(chat, "1 broken chat")).to_be_visible()
    ask(chat, "More")
    expect(saved_chats(chat)).to_have_text(["Mine", "Grüß dich 👋"])
    assert '{"messages": [' in stored(chat)


def test_the_storage_of_a_newer_page_is_left_alone(chat):
    ask(chat, "Mine")
    before = stored(chat, version=2)
    chat.reload()
    expect(notice(chat, "could not be read")).to_contain_text("a newer lanefold")
    expect(answer_in(ask(chat, "More"))).to_have_text("Yes, indeed.")
    expect(notice(chat, "not being saved")).to_contain_text("a newer lanefold")
    assert stored(chat, version=2) == before


def test_full_storage_is_shown_and_loses_nothing(page, context, serve):
    origin = serve().url
    tools = context.new_cdp_session(page)
    page.goto(f"{origin}/health")
    tools.send("Storage.overrideQuotaForOrigin", {"origin": origin, "quotaSize": 1})
    page.goto(f"{origin}/#chat")
    ask(page, "Precious")
    expect(notice(page, "not being saved")).to_contain_text("storage is full")
    (chat,) = json.loads(exported(page, "Export chats"))["chats"]
    assert [message["content"] for message in chat["messages"]] == ["Precious", "Yes, indeed."]

    tools.send("Storage.overrideQuotaForOrigin", {"origin": origin})
    press(page, "New chat")
    ask(page, "Later")
    expect(notice(page, "not being saved")).to_have_count(0)
    page.reload()
    expect(saved_chats(page)).to_have_text(["Later", "Precious"])


@pytest.fixture
def second_tab(chat, context):
    tab = context.new_page()
    tab.goto(chat.url)
    return tab


def test_two_tabs_share_their_chats(chat, second_tab):
    ask(chat, "One")
    ask(second_tab, "Two")
    for tab in [chat, second_tab]:
        expect(saved_chats(tab)).to_have_text(["Two", "One"])
    saved_chats(second_tab).last.click()
    expect(prompts(second_tab)).to_have_text(["One"])
    ask(second_tab, "More")
    expect(prompts(chat)).to_have_text(["One", "More"])
    chat.get_by_role("button", name="Delete Two").click()
    expect(saved_chats(second_tab)).to_have_text(["One"])


def test_a_chat_that_two_tabs_change_at_once_is_kept_in_both_versions(chat, second_tab):
    choose_model(chat, "rambler")
    send(chat, "Shared")
    saved_chats(second_tab).click()
    expect(replies(second_tab)).to_contain_text("Unfinished")
    choose_model(second_tab, "nay")
    press(chat, "Stop")
    expect(replies(chat)).to_contain_text("Stopped")
    for tab in [chat, second_tab]:
        expect(saved_chats(tab)).to_have_text(["Shared", "Shared"])
    assert sorted(json.loads(text)["model"] for text in stored(chat)) == ["nay", "rambler"]
