"""Runs logits_driver, and measures its error.

LANEFOLD_TEST_WRAPPER goes before the driver's command line, for a tool such as compute-sanitizer.
"""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import torch
from tiny_checkpoints import F32, TOKENS, VOCABULARY

# Steps that start and end inside pages and spans. The rest go one token at a time, across the edge of a page.
CHUNKS = [37, 130, 1, 5, 113]


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    exact: torch.Tensor  # transformers' logits in f32
    rounded: torch.Tensor  # and at our precision

    def error_ratio(self, logits: torch.Tensor) -> float:
        """The error as a multiple of transformers' own: the worse of the root mean square's and the largest one's."""
        ours, theirs = logits - self.exact, self.rounded - self.exact
        return float(torch.maximum(ours.norm() / theirs.norm(), ours.abs().max() / theirs.abs().max()))


class Run:
    """One process of the driver, over many checkpoints."""

    def __init__(
        self,
        bin_dir: Path,
        device: str,
        folders: list[Path],
        out: Path,
        disable: str = "",
        tokens: list[int] | dict[Path, list[int]] = TOKENS,
        chunks: list[int] = CHUNKS,
    ) -> None:
        wrapper = [] if device == "reference" else shlex.split(os.environ.get("LANEFOLD_TEST_WRAPPER", ""))
        command = [*wrapper, str(bin_dir / "logits_driver"), device]
        for folder in folders:
            own = tokens[folder] if isinstance(tokens, dict) else tokens
            command += [str(folder), ",".join(map(str, own)), ",".join(map(str, chunks)), str(out / folder.name)]
        environment = os.environ | ({"LANEFOLD_DISABLE": disable} if disable else {})
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        self.folders = folders
        self.out = out
        self.exit_code = process.returncode
        self.messages = process.stdout + process.stderr

    def logits(self, name: str) -> torch.Tensor:
        assert (self.out / name).exists(), self.messages
        data = bytearray((self.out / name).read_bytes())
        return torch.frombuffer(data, dtype=F32).reshape(-1, VOCABULARY)
