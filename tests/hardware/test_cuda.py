"""The CUDA library's machine code, which no test runs where there is no GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


def test_no_copy_was_compiled_into_an_illegal_instruction(bin_dir):
    """A descriptor is a pair of registers, and so starts at an even one. See stream_async() for when it does not."""
    library = bin_dir.parent / "lib/lanefold/liblanefold-cuda.so"
    if not library.exists():
        pytest.skip("the CUDA back end was not built")
    tools = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    code = subprocess.check_output(["cuobjdump", "-sass", "-arch", "sm_90", library], env=tools, text=True)
    registers = {int(number) for number in re.findall(r"LDGSTS.*desc\[UR(\d+)\]", code)}
    assert registers
    assert not [number for number in registers if number % 2]
