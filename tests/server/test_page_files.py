"""The page's files are in the program. tests/web drives the page itself."""

from pathlib import Path

WEB = Path(__file__).parents[2] / "web"
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def test_every_file_is_served_as_it_is_under_a_strict_policy(server):
    files = {f"/ui/{path.relative_to(WEB)}": path for path in WEB.rglob("*") if path.suffix in TYPES}
    for url, path in (files | {"/": WEB / "index.html"}).items():
        with server.open(url) as response:
            assert (response.read(), response.headers.get_content_type()) == (path.read_bytes(), TYPES[path.suffix])
            policy = response.headers["Content-Security-Policy"]
            assert policy.startswith("default-src 'none'; script-src 'self';") and "unsafe" not in policy


def test_no_other_file_is_served(server):
    for url in ["/ui/", "/ui/../README.md", "/ui/%2e%2e/dev", "/ui/tsconfig.json", "/index.html"]:
        assert server.status(url) == 404
