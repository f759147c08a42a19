"""Runs every formatter and linter, on the files given or on the whole checkout. `./dev lint` calls this."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE_FOLDERS = ("src", "tests", "bench", "scripts", "web")
HEADER_SUFFIXES = (".h", ".cuh")
CXX_SUFFIXES = (".cpp", ".cu", *HEADER_SUFFIXES)
WEB_SUFFIXES = (".js", ".ts", ".css", ".html")
SCRIPTS = (ROOT / "dev", ROOT / ".ci" / "run")

CompileCommand = dict[str, str]


def passes(*command: str | Path) -> bool:
    """Runs a tool, by default of the lint environment, and shows what it said only if it failed."""
    program = Path(sys.executable).parent / command[0]
    result = subprocess.run([program, *command[1:]], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode != 0:
        print(result.stdout.decode(errors="replace"), end="", flush=True)
    return result.returncode == 0


def host_compile_commands(build: Path) -> dict[Path, CompileCommand]:
    """One command for each source file. GPU kernels come by way of the simulator, which compiles them as C++."""
    commands = json.loads((build / "compile_commands.json").read_text())
    return {
        Path(entry["file"]).resolve(): entry
        for entry in commands
        if Path(shlex.split(entry["command"])[0]).name != "nvcc" and " -x hip " not in entry["command"]
        if Path(entry["file"]).exists()  # the web page's bytes are written only by a build
    }


def sources_of(unit: Path) -> set[Path]:
    """A unit that the build wrote includes several source files."""
    included = re.findall(r'^#include "(.+\.(?:cpp|cu))"', unit.read_text(), re.MULTILINE)
    return {unit, *((ROOT / "src" / name).resolve() for name in included)}


def units_covering(files: list[Path], units: list[Path]) -> list[Path]:
    """The translation units that compile `files`, and one more for each header that none of those includes."""
    sources = {unit: sources_of(unit) for unit in units}
    chosen = [unit for unit in units if not sources[unit].isdisjoint(files)]
    texts = {unit: "".join(source.read_text() for source in sources[unit]) for unit in units}
    for header in (file for file in files if file.suffix in HEADER_SUFFIXES):
        spelling = f'{header.parent.name}/{header.name}"'
        if not any(spelling in texts[unit] for unit in chosen):
            chosen += [unit for unit in units if spelling in texts[unit]][:1]
    return chosen


def clang_tidy(files: list[Path], build: Path, toolchain: Path, jobs: int) -> bool:
    commands = host_compile_commands(build)
    libgcc = subprocess.check_output([toolchain / "bin" / "g++", "-print-libgcc-file-name"], text=True)
    flags = [
        f"--gcc-install-dir={Path(libgcc.strip()).parent}",
        f"-isystem{toolchain / 'include'}",
        "-DHWY_COMPILE_ONLY_STATIC",  # one reading of each CPU kernel, not one for each instruction set
        "-Wno-everything",  # warnings are the compiler's job
    ]
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(jobs) as pool:
        for_clang = json.dumps(list(commands.values())).replace(" -fno-ipa-icf", "")  # GCC alone has this option
        Path(database, "compile_commands.json").write_text(for_clang)
        tidy = ["clang-tidy", "--quiet", "-p", database, *(f"--extra-arg={flag}" for flag in flags)]
        units = units_covering(files, list(commands))
        return all(list(pool.map(lambda unit: passes(*tidy, commands[unit]["file"]), units)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--toolchain", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--web-tools", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="clang-tidy runs at once")
    parser.add_argument("--fix", action="store_true", help="reformat, and apply ruff's fixes")
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders; by default the whole checkout")
    arguments = parser.parse_args()
    for path in arguments.paths:
        if not path.exists():
            parser.error(f"{path} does not exist")

    paths = [path.resolve() for path in arguments.paths] or [*SCRIPTS, *(ROOT / name for name in SOURCE_FOLDERS)]
    files = sorted({file for path in paths for file in (path, *path.rglob("*")) if file.is_file()})
    cxx = [file for file in files if file.suffix in CXX_SUFFIXES]
    python = [file for file in files if file.suffix == ".py"]
    web = [file for file in files if file.suffix in WEB_SUFFIXES]
    shell = [file for file in files if file.suffix == ".sh" or file in SCRIPTS]

    verdicts: dict[str, bool] = {}
    if shell:
        verdicts["shellcheck"] = passes("shellcheck", "--external-sources", *shell)
    if python:
        verdicts["ruff format"] = passes("ruff", "format", *([] if arguments.fix else ["--diff"]), *python)
        verdicts["ruff check"] = passes("ruff", "check", "--fix" if arguments.fix else "--no-fix", *python)
        verdicts["mypy"] = passes("mypy", *python)
    if web:
        node, modules = arguments.web_tools / "bin/node", arguments.web_tools / "lib/node_modules"
        prettier = [node, modules / "prettier/bin/prettier.cjs", "--print-width=120"]
        verdicts["prettier"] = passes(*prettier, "--write" if arguments.fix else "--check", *web)
        verdicts["tsc"] = passes(node, modules / "typescript/bin/tsc", "--project", "web")
    if cxx:
        verdicts["clang-format"] = passes("clang-format", "--Werror", "-i" if arguments.fix else "--dry-run", *cxx)
        verdicts["clang-tidy"] = clang_tidy(cxx, arguments.build, arguments.toolchain, arguments.jobs)
    for tool, passed in verdicts.items():
        print(f"{tool}: {'clean' if passed else 'FAILED'}")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
