"""The shape of src/: which folder may include which, and where a GPU platform may show."""

import re
from pathlib import Path, PurePosixPath

import pytest

SOURCE = Path(__file__).resolve().parent.parent / "src"

# A folder may include these, and whatever they may include. "backends" is the loader, without its subfolders.
MAY_INCLUDE = {
    "base": [],
    "hardware": ["base"],
    "checkpoint": ["base"],
    "text": ["base"],
    "ops": ["base", "checkpoint"],
    "models": ["ops", "checkpoint"],
    "plan": ["ops", "hardware"],
    "backends/cpu": ["plan"],
    "backends/gpu": ["plan"],
    "backends": ["backends/cpu", "backends/gpu"],
    "engine": ["plan", "models", "text"],
    "server": ["engine"],
    "cli": ["server", "backends"],
}
INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.MULTILINE)
CONDITIONAL = re.compile(r"^\s*#\s*(?:el)?if", re.MULTILINE)


def layer_of(name):
    folders = PurePosixPath(name).parent.parts
    return "/".join(folders[: 2 if folders[:1] == ("backends",) else 1])


def visible_from(layer):
    return {layer}.union(*map(visible_from, MAY_INCLUDE[layer]))


def forbidden_includes(name, text):
    """Our own headers are named from src/, so a relative path is forbidden too."""
    ours = [path for mark, path in INCLUDE.findall(text) if layer_of(path) in MAY_INCLUDE or mark == '"']
    ours = [path for path in ours if not path.startswith("hwy/")]
    return [path for path in ours if ".." in path or layer_of(path) not in visible_from(layer_of(name))]


@pytest.fixture(scope="module")
def sources():
    files = [path for path in SOURCE.rglob("*") if path.suffix in (".h", ".cpp", ".cu", ".cuh")]
    assert files
    return {path.relative_to(SOURCE).as_posix(): path.read_text() for path in files}


def test_every_folder_includes_only_what_lies_below_it(sources):
    assert [(name, path) for name, text in sources.items() for path in forbidden_includes(name, text)] == []


def test_only_platform_files_tell_gpus_apart(sources):
    portable = [name for name in sources if layer_of(name) == "backends/gpu" and "/gpu/platform/" not in name]
    assert [name for name in portable if CONDITIONAL.search(sources[name])] == []


@pytest.mark.parametrize(
    ("name", "include", "allowed"),
    [
        ("models/llama.cpp", '"base/result.h"', True),
        ("models/llama.cpp", "<nlohmann/json.hpp>", True),
        ("backends/loader.cpp", '"backends/cpu/backend.h"', True),
        ("models/llama.cpp", '"plan/plan.h"', False),
        ("models/llama.cpp", "<plan/plan.h>", False),
        ("models/llama.cpp", '"models/../plan/plan.h"', False),
        ("backends/cpu/kernels/linear.cpp", '"backends/gpu/ports.h"', False),
        ("backends/cpu/backend.cpp", '"backends/loader.h"', False),
    ],
)
def test_the_rule_itself(name, include, allowed):
    assert (forbidden_includes(name, f"#include {include}\n") == []) == allowed
