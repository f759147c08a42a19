"""Fixtures shared by every test. They need no pytest plugin, so the suite also runs beside a copied build."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
DEVICES = [name.strip() for name in os.environ.get("LANEFOLD_TEST_DEVICES", "cpu,sim:sm_80").split(",")]


@pytest.fixture(scope="session")
def bin_dir() -> Path:
    """The folder that holds `lanefold` and the test drivers."""
    return Path(os.environ.get("LANEFOLD_BIN") or ROOT / "build" / "bin").resolve()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory: pytest.TempPathFactory) -> None:
    """Keeps speculation hints out of the user's folder."""
    os.environ["LANEFOLD_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", params=DEVICES)
def device(request: pytest.FixtureRequest) -> str:
    """Each `--device` value under test."""
    return str(request.param)
