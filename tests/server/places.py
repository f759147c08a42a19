"""A home with no model in it, so that a catalog holds only what a test puts there."""

from checkpoint.hub.mock_hub import MockHub, blob_name
from cli.scripted_model import write_speaker

CATALOG, LOAD, UNLOAD = "/v1/catalog", "/v1/catalog/load", "/v1/catalog/unload"


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def entries(server):
    return {entry["id"]: entry for entry in server.call(CATALOG)["data"]}


def loaded(server):
    return {name for name, entry in entries(server).items() if entry["state"] == "loaded"}


class Places:
    def __init__(self, home):
        self.home = home
        self.folder = home / "my models"
        self.cache = home / "hub"
        self.folder.mkdir()
        self.hub = MockHub({})
        self.flags = ["--models-dir", self.folder]
        self.variables = {"HOME": str(home), "HF_HOME": str(home), "HF_HUB_CACHE": str(self.cache)}
        self.variables |= {"HF_ENDPOINT": self.hub.url, "HF_HUB_OFFLINE": ""}

    def add(self, name):
        """A model that replies with its own name."""
        return write_speaker(self.folder / name, [f"I am {name}"])

    def add_to_cache(self, name, files):
        folder, commit = self.cache / f"models--{name.replace('/', '--')}", "c" * 40
        for part in ["blobs", "refs", f"snapshots/{commit}"]:
            (folder / part).mkdir(parents=True)
        (folder / "refs/main").write_text(commit)
        for file, contents in files.items():
            blob = folder / "blobs" / blob_name(file, contents)
            blob.write_bytes(contents)
            (folder / "snapshots" / commit / file).symlink_to(f"../../blobs/{blob.name}")
        return folder
