"""The interactive chat, on a pseudo-terminal."""

import json
import os
import re
import select
import subprocess
import time
from pathlib import Path

import pytest

from cli.program import SECONDS, Program
from cli.scripted_model import LOOP, write_model

UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"


class Terminal:
    def __init__(self, program, arguments, variables):
        self.fd, theirs = os.openpty()
        self.unread = b""
        self.greeting = ""
        environment = program.environment | {"TERM": "xterm", "LC_ALL": "C"} | variables
        # setsid makes it the controlling terminal, which is what turns Ctrl-C into a signal.
        command = ["setsid", "--ctty", program.path, "run", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
        os.close(theirs)

    def until(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.fd], [], [], SECONDS)[0], self.unread
            self.unread += os.read(self.fd, 65536)
        seen, _, self.unread = self.unread.partition(text.encode())
        return seen.decode()

    def press(self, keys):
        os.write(self.fd, keys.encode())

    def say(self, keys):
        """Gives all that is shown up to the next prompt."""
        self.press(keys + "\r")
        return self.until("\n") + self.until(">>> ")

    def prompt_after(self, keys):
        """For a chat with --json: the text that the model was given."""
        [answer] = re.findall(r"\{.*\}", self.say(keys))
        return bytes(json.loads(answer)["prompt_tokens"]).decode()


@pytest.fixture
def chat(bin_dir, tmp_path):
    terminals = []

    def start(*flags, **variables):
        terminals.append(terminal := Terminal(Program(bin_dir), [write_model(tmp_path), *flags], variables))
        terminal.greeting = terminal.until(">>> ")
        return terminal

    yield start
    for terminal in terminals:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.fd)


def test_turns_add_up_until_cleared(chat):
    terminal = chat("--json", "--system", "S")
    assert terminal.prompt_after("one") == "[system]S[user]one"
    assert terminal.prompt_after("two") == "[system]S[user]oneok[user]two"
    assert "/clear" in terminal.say("/help")
    assert "/claer is not a command" in terminal.say("/claer")
    terminal.say("/clear")
    assert terminal.prompt_after("/etc/hosts") == "[system]S[user]/etc/hosts"
    terminal.press("/exit\r")
    assert terminal.process.wait(SECONDS) == 0


def test_a_second_turn_reads_only_its_new_text(chat):
    terminal = chat()
    terminal.say("x" * 30)
    assert re.search(r"read 15 tokens at \S+ tok/s and reused 32,", terminal.say("two"))  # whole pages


def test_editing_history_and_several_lines(chat):
    terminal = chat("--json")
    assert terminal.prompt_after(f"é🦀c{LEFT}b") == "[user]é🦀bc"
    assert terminal.prompt_after(f"{UP}d").endswith("ok[user]é🦀bcd")
    for line in ['"""first', "", "\tthird"]:
        terminal.press(line + "\r")
        terminal.until("... ")
    assert terminal.prompt_after('last"""').endswith("ok[user]first\n\n\tthird\nlast")


def test_ctrl_c_stops_only_the_reply(chat):
    terminal = chat()
    terminal.press(LOOP + "\r")
    terminal.until(LOOP * 5)
    terminal.press(CTRL_C)
    assert "interrupted" in terminal.until(">>> ")
    assert "ok\r\n" in terminal.say("hi")
    terminal.press(CTRL_D)
    assert terminal.process.wait(SECONDS) == 0


def test_ctrl_c_at_the_prompt_drops_what_is_typed(chat):
    terminal = chat("--json")
    terminal.press("never mind")
    terminal.until("never mind")
    while Path(f"/proc/{terminal.process.pid}/stat").read_text().split()[2] != "S":
        time.sleep(0.01)  # until it waits for the next key
    terminal.press(CTRL_C)
    terminal.until(">>> ")
    assert terminal.prompt_after("hi") == "[user]hi"


def test_a_chat_that_outgrows_the_context_is_told_so(chat):
    terminal = chat("-c", 32)
    terminal.say("x" * 12)
    refusal = terminal.say("y" * 12)
    assert "38 tokens and the context holds 32" in refusal and "/clear" in refusal
    assert "the reply is cut short" in terminal.say(LOOP)
    terminal.say("/clear")
    assert "ok\r\n" in terminal.say("y" * 12)


def test_a_model_cannot_drive_the_terminal(chat):
    shown = chat(NO_COLOR="1").say("!")
    assert "\\x1b\\x07\\u009b" in shown and not set(shown) & set("\x1b\x07\x9b")
    assert "\x1b[2m" in chat().greeting
