#!/usr/bin/env python3
"""Streams long replies into the web page, and measures how long the page keeps Chromium's main thread from drawing.

.dev/oracle/bin/python bench/page.py --tokens 5000 --slowdown 4
"""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests"))

from web.browser import change_settings, choose_model, launch_options, press, send  # noqa: E402
from web.machine import start_server, write_endless  # noqa: E402

# Each is said over and over, a token between each two bars. A reply that is one block cannot be drawn piecemeal.
REPLIES = {
    "mixed": "## A| heading|\n\nSome| **bold**| text| with| `code`| and| more| words|.\n\n- one| item|\n- another|"
    "\n\n```js\n|let| x| =| 1|;\n```\n\n",
    "one paragraph": "Words| go| *on*| and| never| end|, ",
    "one list": "- An| item| with| **some**| words|\n",
}
WATCH = """() => {
  const seen = (window.seen = { tasks: [], frames: [] });
  const onTasks = (list) => seen.tasks.push(...list.getEntries().map((task) => task.duration));
  new PerformanceObserver(onTasks).observe({ type: "longtask" });
  const onFrame = (now) => {
    seen.frames.push(now);
    requestAnimationFrame(onFrame);
  };
  requestAnimationFrame(onFrame);
}"""


def measure(page: Page, model: str, tokens: int) -> str:
    press(page, "New chat")
    choose_model(page, model)
    change_settings(page, {"Most tokens": str(tokens)})
    page.evaluate(WATCH)
    reply = send(page, "Go").element_handle()
    drawn = "reply => reply.ariaBusy === 'false' && reply.querySelector('.account').textContent.includes('Cut off')"
    page.wait_for_function(drawn, arg=reply, polling=200, timeout=600_000)
    seen = page.evaluate("seen")
    gaps = [later - earlier for earlier, later in itertools.pairwise(seen["frames"])]
    longest = f"{max(seen['tasks']):.0f} ms" if seen["tasks"] else "under 50 ms"
    return (
        f"longest task {longest}; frame gaps: median {statistics.median(gaps):.0f} ms, longest {max(gaps):.0f} ms, "
        f"of {len(gaps)}; {reply.query_selector('.account').text_content()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin", help="the folder that holds lanefold")
    parser.add_argument("--tokens", type=int, default=5000)
    parser.add_argument("--slowdown", type=float, default=1, help="of the browser's CPU, to stand for a phone's")
    arguments = parser.parse_args()
    options = launch_options() or sys.exit("there is no Chromium; ./dev test fetches one")

    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        os.environ["LANEFOLD_CACHE_DIR"] = home
        for name, text in REPLIES.items():
            write_endless(Path(home, "models", name), text.split("|"))
        with start_server(arguments.bin, Path(home), "--ctx-size", arguments.tokens + 100, "--threads", 1) as server:
            browser = playwright.chromium.launch(**options)
            for name in REPLIES:
                with browser.new_page() as page:
                    page.goto(f"{server.url}/#chat")
                    tools = page.context.new_cdp_session(page)
                    tools.send("Emulation.setCPUThrottlingRate", {"rate": arguments.slowdown})
                    print(measure(page, name, arguments.tokens), flush=True)


if __name__ == "__main__":
    main()
