import contextlib
import itertools

import pytest

from cli.scripted_model import write_model, write_speaker
from server.harness import Server
from server.places import Places


@pytest.fixture(scope="session")
def scripted(tmp_path_factory):
    """Says "ok", or "~" for ever after a "~"."""
    return write_model(tmp_path_factory.mktemp("models") / "scripted")


@pytest.fixture
def serve(bin_dir):
    with contextlib.ExitStack() as servers:
        yield lambda *arguments, **options: servers.enter_context(Server(bin_dir, *arguments, **options))


@pytest.fixture
def speaker(serve, tmp_path):
    """Serves a model that replies with these tokens."""
    numbers = itertools.count()
    return lambda *pieces, flags=(), **options: serve(
        write_speaker(tmp_path / f"speaker {next(numbers)}", pieces, **options), *flags
    )


@pytest.fixture(scope="module")
def server(bin_dir, scripted):
    with Server(bin_dir, scripted, "-c", 64) as running:
        yield running


@pytest.fixture
def places(tmp_path):
    made = Places(tmp_path)
    yield made
    made.hub.close()


@pytest.fixture
def serve_places(places, serve):
    return lambda *arguments, **options: serve(*arguments, *places.flags, **places.variables | options)
