"""The part of the Hugging Face hub's protocol that downloads use, on loopback, with faults to order.

Like the real one it has two origins: the hub itself, and a store that large files are redirected to.
"""

import hashlib
import json
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

PAGE_ENTRIES = 4
MODEL = "owner/model"
OLD_NAME = "model"


@dataclass
class Request:
    origin: str
    path: str
    authorization: str | None
    offset: int


def is_large(name: str) -> bool:
    return name.endswith(".safetensors")


def git_hash(contents: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()


def blob_name(name: str, contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest() if is_large(name) else git_hash(contents)


def tree_entry(name: str, contents: bytes) -> dict[str, object]:
    entry: dict[str, object] = {"type": "file", "path": name, "size": len(contents), "oid": git_hash(contents)}
    if is_large(name):
        entry["lfs"] = {"oid": blob_name(name, contents), "size": len(contents), "pointerSize": 134}
    return entry


class MockHub:
    def __init__(self, files: dict[str, bytes], tls: ssl.SSLContext | None = None) -> None:
        self.commits: dict[str, dict[str, bytes]] = {}
        self.commit = ""
        self.publish(files)
        self.requests: list[Request] = []
        self.api_status = 200
        self.file_status = 200
        self.pages_elsewhere = False  # whether later pages of a listing are on the store's origin
        # Faults of the store:
        self.substitute: bytes | None = None
        self.ignores_ranges = False
        self.cut_after: int | None = None  # bytes of each answer
        self.pause_after: int | None = None
        self.unpause = threading.Event()

        self.servers = [Server(self, "127.0.0.1", tls), Server(self, "localhost", tls)]
        self.url, self.store_url = (server.url for server in self.servers)

    @property
    def files(self) -> dict[str, bytes]:
        return self.commits[self.commit]

    def publish(self, files: dict[str, bytes]) -> None:
        self.commit = git_hash(b"commit %d" % len(self.commits))
        self.commits[self.commit] = files

    def store_offsets(self) -> list[int]:
        return [request.offset for request in self.requests if request.path.startswith("/store/")]

    def close(self) -> None:
        self.unpause.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()


class Server(ThreadingHTTPServer):
    def __init__(self, hub: MockHub, host: str, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub = hub
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Server

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_GET(self) -> None:
        hub = self.server.hub
        url = urlsplit(self.path)
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        hub.requests.append(Request(self.server.url, url.path, self.headers.get("Authorization"), offset))
        api = "/api/models" if url.path.startswith("/api/") else ""
        path = url.path.removeprefix(api)
        status = hub.api_status if api else hub.file_status
        if status != 200:
            self.answer(status, b"an error page")
        elif path.startswith(f"/{OLD_NAME}/"):
            self.answer(307, headers={"Location": self.path.replace(f"/{OLD_NAME}/", f"/{MODEL}/", 1)})
        elif path.startswith("/store/"):
            commit, name = path.removeprefix("/store/").split("/", 1)
            self.send_large(hub.substitute or hub.commits[commit][name], 0 if hub.ignores_ranges else offset)
        elif not path.startswith(f"/{MODEL}/"):
            self.answer(401)
        elif api:
            self.send_listing(url.path, int(parse_qs(url.query).get("cursor", ["0"])[0]))
        else:
            self.send_file(*path.removeprefix(f"/{MODEL}/resolve/").split("/", 1))

    def answer(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def send_listing(self, path: str, cursor: int) -> None:
        hub = self.server.hub
        if "/revision/" in path:
            self.answer(200, json.dumps({"id": MODEL, "sha": hub.commit}).encode())
            return
        entries = [tree_entry(*file) for file in hub.commits[path.rpartition("/")[2]].items()]
        end = cursor + PAGE_ENTRIES
        origin = hub.store_url if hub.pages_elsewhere else hub.url
        link = {"Link": f'<{origin}{path}?cursor={end}>; rel="next"'} if end < len(entries) else {}
        self.answer(200, json.dumps(entries[cursor:end]).encode(), link)

    def send_file(self, revision: str, name: str) -> None:
        hub = self.server.hub
        commit = hub.commit if revision == "main" else revision
        headers = {"X-Repo-Commit": commit}
        contents = hub.commits[commit].get(name)
        if contents is None:
            self.answer(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        elif is_large(name):
            headers |= {"X-Linked-Etag": f'"{blob_name(name, contents)}"', "X-Linked-Size": str(len(contents))}
            self.answer(302, b"moved", headers | {"Location": f"{hub.store_url}/store/{commit}/{name}"})
        else:
            self.answer(200, contents, headers | {"ETag": f'"{git_hash(contents)}"'})

    def send_large(self, contents: bytes, offset: int) -> None:
        hub = self.server.hub
        headers = {"Content-Length": str(len(contents) - offset)}
        if offset:
            headers["Content-Range"] = f"bytes {offset}-{len(contents) - 1}/{len(contents)}"
        body = contents[offset:][: hub.cut_after]
        first = body[: hub.pause_after]
        self.answer(206 if offset else 200, first, headers)
        if first != body:
            hub.unpause.wait()
            self.wfile.write(body[len(first) :])
