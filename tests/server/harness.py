"""Starts `lanefold serve` on a free loopback port, and calls it with the standard library alone.

LANEFOLD_TEST_WRAPPER goes before the command line, for a tool such as compute-sanitizer.
"""

import contextlib
import http.client
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from cli.program import SECONDS, Program

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"


def wait_for(condition):
    deadline = time.monotonic() + SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def say(text):
    return [{"role": "user", "content": text}]


def events_of(response):
    for line in response:
        if line.startswith(b"data: "):
            yield "[DONE]" if line.strip() == b"data: [DONE]" else json.loads(line[6:])


class Server:
    def __init__(self, bin_dir, *arguments, device="cpu", **variables):
        program = Program(bin_dir, device)
        wrapper = shlex.split(os.environ.get("LANEFOLD_TEST_WRAPPER", ""))
        self.folder = tempfile.TemporaryDirectory()
        self.log_path = Path(self.folder.name) / "log"
        environment = program.environment | {"LANEFOLD_CACHE_DIR": self.folder.name, "LLAMA_ARG_PORT": "0"} | variables
        with self.log_path.open("wb") as log:
            command = [*wrapper, program.path, "serve", *map(str, arguments)]
            self.process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.port = int(wait_for(self.announced_port))
        self.url = f"http://127.0.0.1:{self.port}"

    def announced_port(self):
        assert self.process.poll() is None, self.log
        found = re.search(r"listening on http://\S+:(\d+)\n", self.log)
        return found and found[1]

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(SECONDS) == 0, self.log[-4000:]
        finally:
            self.process.kill()
            self.folder.cleanup()

    def send(self, path, body=None, headers=None, method=None):
        """Gives the connection, before any response is read. Closing it abandons the request."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=SECONDS)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    @contextlib.contextmanager
    def open(self, *arguments, **options):
        with contextlib.closing(self.send(*arguments, **options)) as connection, connection.getresponse() as response:
            yield response

    def status(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            return response.status

    def call(self, path, body=None, status=200, **options):
        with self.open(path, body, **options) as response:
            text = response.read().decode()
        assert response.status == status, text
        return json.loads(text)

    def refusal(self, path, body, status=400, **options):
        return self.call(path, body, status, **options)["error"]["message"]

    def stream(self, path, body):
        with self.open(path, body | {"stream": True}) as response:
            assert response.status == 200, response.read()
            return list(events_of(response))

    def metric(self, name):
        with self.open("/metrics") as response:
            (value,) = re.findall(rf"^\w+:{name} (\S+)$", response.read().decode(), re.MULTILINE)
        return float(value)

    def wait_until_idle(self):
        """And until every page and slot is back."""
        names = ["requests_processing", "requests_deferred", "kv_pages_used", "state_slots_used"]
        wait_for(lambda: not any(map(self.metric, names)))

    def chat(self, text="Hi", **fields):
        """The first choice of a whole reply, once a stream has been seen to say the same."""
        body = {"messages": say(text)} | fields
        choice = self.call(CHAT, body)["choices"][0]
        chunks = [event["choices"][0] for event in self.stream(CHAT, body)[:-1]]
        for key in ["content", "reasoning_content"]:
            assert "".join(chunk["delta"].get(key, "") for chunk in chunks) == (choice["message"].get(key) or "")
        streamed: dict[int, dict[str, str]] = {}
        for call in (call for chunk in chunks for call in chunk["delta"].get("tool_calls", [])):
            function = streamed.setdefault(call["index"], {"name": "", "arguments": ""})
            for key, part in call["function"].items():
                function[key] += part
        assert streamed == dict(enumerate(call["function"] for call in choice["message"].get("tool_calls", [])))
        assert [chunk["finish_reason"] for chunk in chunks] == [None] * (len(chunks) - 1) + [choice["finish_reason"]]
        return choice
