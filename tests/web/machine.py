"""A user's machine for the page to show: a home of its own, and a folder of scripted models."""

from safetensors.numpy import save_file

from cli.scripted_model import END, weights, write_speaker
from server.harness import Server


def write_endless(folder, pieces):
    """Says `pieces` over and over, each as one token."""
    write_speaker(folder, pieces)
    ids = [END + 1 + index for index in range(len(pieces))]
    save_file(weights(0.0, [[*ids, ids[0]]], END + 1 + len(ids)), folder / "model.safetensors")
    return folder


def start_server(bin_dir, home, *arguments, **variables):
    """It sees the models in `home`/models, and none of those of whoever runs the tests."""
    (home / "models").mkdir(exist_ok=True)
    own = {"HOME": str(home), "HF_HOME": str(home / "hub"), "HF_HUB_CACHE": str(home / "hub/hub"), "HF_TOKEN": ""}
    return Server(bin_dir, "--models-dir", home / "models", "--drain-timeout", 0, *arguments, **own | variables)
