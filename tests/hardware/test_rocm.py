"""The real ROCm library: its code objects, and what the real program does with it over a double of HIP's runtime."""

import json
import re
import struct
import subprocess
from pathlib import Path

import pytest
from described_machine import GIB, RADEON, TINY_SHAPE, Machine

from cli.scripted_model import write_model

RADEON_8060S = f"gfx1151 32 103079215104 {RADEON}"
INSTINCT = f"gfx942:sramecc+:xnack- 64 {192 * GIB} AMD Instinct MI300X"
# Every other kernel is held to a decoding step's standard, so that a new one cannot be forgotten.
PREFILL_KERNELS = re.compile(r"\d+\w*(_tile|_prefill)")


@pytest.fixture(scope="module")
def build(bin_dir):
    libraries = bin_dir.parent / "lib/lanefold"
    if not (libraries / "liblanefold-rocm.so").exists():
        pytest.skip("the ROCm back end was not built; LANEFOLD_ROCM_TARGETS=all builds it")
    facts = json.loads((bin_dir.parent / "rocm.json").read_text())
    return {"libraries": libraries, "tools": Path(facts["tools"]), "targets": facts["targets"].split(",")}


def code_objects(library):
    """Each source file's bundle lists its code objects by offset, size and name."""
    for bundle in re.finditer(b"__CLANG_OFFLOAD_BUNDLE__", library):
        place = bundle.end() + 8
        for _ in range(*struct.unpack_from("<Q", library, bundle.end())):
            offset, size, length = struct.unpack_from("<3Q", library, place)
            place += 24 + length
            if size > 0:
                yield library[place - length : place].decode().split("--")[1], library[bundle.start() + offset :][:size]


@pytest.fixture(scope="module")
def kernels(build, tmp_path_factory):
    """For each target and kernel, the numbers in the notes that the compiler left."""
    found: dict[str, dict[str, dict[str, int]]] = {}
    file = tmp_path_factory.mktemp("rocm") / "code object"
    for target, code in code_objects((build["libraries"] / "liblanefold-rocm.so").read_bytes()):
        file.write_bytes(code)
        notes = subprocess.check_output([build["tools"] / "llvm-readelf", "--notes", file], text=True)
        for kernel in notes.split("\n  - ")[1:]:
            fields = dict(re.findall(r"^    \.(\w+): +(\S+)$", kernel, re.MULTILINE))
            if "symbol" in fields:
                numbers = {key: int(value) for key, value in fields.items() if value.isdigit()}
                found.setdefault(target, {})[fields["name"]] = numbers
    return found


def test_every_target_has_every_kernel_at_its_own_wave_width(build, kernels):
    assert sorted(kernels) == sorted(build["targets"])
    for target, its_kernels in kernels.items():
        assert any("linear_decode" in name for name in its_kernels)
        assert its_kernels.keys() == kernels[build["targets"][0]].keys()
        assert {kernel["wavefront_size"] for kernel in its_kernels.values()} == {64 if "gfx9" in target else 32}


def test_no_decode_kernel_spills_registers(kernels):
    """Spills go to the private segment, and so does an array that the compiler could not keep in registers."""
    spills = [
        f"{target} {name}: {kernel['private_segment_fixed_size']} bytes"
        for target, its_kernels in kernels.items()
        for name, kernel in its_kernels.items()
        if kernel["private_segment_fixed_size"] > 0 and not PREFILL_KERNELS.search(name)
    ]
    assert not spills, "\n".join(spills)


class AmdMachine(Machine):
    """It has the Radeon 8060S, and a ROCm back end whose runtime is the double."""

    def __init__(self, bin_dir, folder, library):
        super().__init__(bin_dir, folder)
        self.add_amd_gpu()
        self.log = folder / "calls"
        (self.libraries / "liblanefold-rocm.so").symlink_to(library)
        self.lanefold.environment |= {
            "LD_LIBRARY_PATH": str(library.parent),  # LD_PRELOAD cannot take a path with a space
            "LD_PRELOAD": "libhip_double.so",
            "HIP_DOUBLE_GPU": RADEON_8060S,
            "HIP_DOUBLE_LOG": str(self.log),
        }

    def calls(self, name=""):
        """Those of the last run, each as its name and details."""
        return [line.split() for line in self.log.read_text().splitlines() if line.startswith(name)]


@pytest.fixture
def built_for(bin_dir, build, tmp_path):
    def machine(target, alone=False):
        if target not in build["targets"]:
            pytest.skip(f"the ROCm back end was not built for {target}; LANEFOLD_ROCM_TARGETS=all builds it")
        name = f"liblanefold-rocm-{target}.so" if alone else "liblanefold-rocm.so"
        return AmdMachine(bin_dir, tmp_path, build["libraries"] / name)

    return machine


@pytest.fixture(scope="module")
def generate(tmp_path_factory):
    """The double runs no kernels, so the tokens mean nothing."""
    return ["generate", write_model(tmp_path_factory.mktemp("rocm") / "model"), "-p", "x" * 200, "-n", 3, "-c", 4096]


def test_the_radeon_8060s_is_reported_exactly(built_for):
    machine = built_for("gfx1151")
    assert machine.gpus() == [
        {
            "id": "rocm:0",
            "backend": "rocm",
            "vendor": "AMD",
            "name": "AMD Radeon 8060S Graphics",
            "architecture": "gfx1151",
            "compute_capability": None,
            "gfx_target": "gfx1151",
            "wave_width": 32,
            "pci_address": "0000:c5:00.0",
            "integrated": True,
            "apple_silicon": False,
            "memory_bytes": 103079215104,
            "memory_limit_bytes": 82463372083,
            "budget_source": "integrated",
            "coverage": "machine_code",
            "usable": True,
            "reason": None,
            "note": None,
        }
    ]
    row = machine.lanefold("devices")[0].splitlines()[-1]
    assert " ".join(row.split()) == f"rocm:0 AMD {RADEON} gfx1151 32 96.00 GiB 76.80 GiB yes"


def test_inspect_keeps_bf16_and_creates_no_context(built_for):
    machine = built_for("gfx1151")
    plan = machine.lanefold.json("inspect", "--shape", "llama-3.1-8b")
    assert (plan["device"], plan["kv_type"], plan["budget_source"]) == ("rocm:0", "bf16", "integrated")
    assert machine.calls() == [["hipGetDeviceCount"], ["hipGetDeviceProperties"]]


@pytest.mark.parametrize("device", ["auto", "rocm"])
def test_a_build_for_gfx1100_refuses_before_it_looks_for_the_model(built_for, device, tmp_path):
    machine = built_for("gfx1100", alone=True)
    refusal = machine.lanefold.refusal("generate", tmp_path / "absent", "-p", "x", "--device", device)
    assert "code for gfx1100 and none for gfx1151" in refusal
    assert '-DLANEFOLD_ROCM_TARGETS="gfx1100;gfx1151"' in refusal and "--device cpu" in refusal
    assert machine.calls() == [["hipGetDeviceCount"], ["hipGetDeviceProperties"]]


def test_a_generic_build_is_left_to_the_trial_launch(built_for, generate):
    machine = built_for("gfx11-generic", alone=True)
    assert [(gpu["coverage"], gpu["usable"]) for gpu in machine.gpus()] == [("undetermined", True)]
    assert machine.lanefold.json(*generate)["device"] == "rocm:0"
    assert "trial" in machine.calls("hipLaunchKernel")[0][1]

    refusal = machine.lanefold.refusal(*generate, HIP_DOUBLE_GPU=f"gfx1030 32 {16 * GIB} AMD Radeon RX 6800")
    assert "(gfx1030) failed a trial launch of code built for gfx11-generic" in refusal
    assert "LANEFOLD_ROCM_TARGETS" in refusal
    assert machine.calls("hipMalloc") == [["hipMalloc", "4"]]


def test_the_trial_checks_the_wave_width(built_for, generate):
    refusal = built_for("gfx1151").lanefold.refusal(*generate, HIP_DOUBLE_GPU=RADEON_8060S.replace(" 32 ", " 64 "))
    assert "64 lanes and the kernels were compiled for 32" in refusal


@pytest.mark.parametrize(("target", "gpu"), [("gfx1151", RADEON_8060S), ("gfx942", INSTINCT)], ids=["32", "64"])
def test_blocks_have_the_size_that_their_kernels_were_compiled_for(built_for, kernels, generate, target, gpu):
    """The host's code is compiled once for both wave widths, which sim cannot show."""
    machine = built_for(target)
    machine.lanefold(*generate, "--top-k", 5, "--temp", 1, HIP_DOUBLE_GPU=gpu)
    launched = {name: int(threads) for _, name, threads in machine.calls("hipLaunchKernel")}
    assert len(launched) > 5
    assert launched == {name: kernels[target][name]["max_flat_workgroup_size"] for name in launched}


def test_a_one_row_step_launches_no_kernel_that_may_spill(built_for):
    machine = built_for("gfx1151")
    machine.lanefold("bench", *TINY_SHAPE, "-p", 0, "-n", 2, "-r", 1)
    names = [name for _, name, _ in machine.calls("hipLaunchKernel")]
    assert any("linear_decode" in name for name in names)
    assert list(filter(PREFILL_KERNELS.search, names)) == []


def test_a_graph_that_cannot_be_made_falls_back_to_launches_and_says_so(built_for, generate):
    machine = built_for("gfx1151")
    assert "one by one" not in machine.lanefold(*generate)[1] and machine.calls("hipGraphLaunch")
    assert "one by one" in machine.lanefold(*generate, HIP_DOUBLE_FAILS="hipGraphInstantiate")[1]
    assert machine.calls("hipGraphLaunch") == []


def test_a_fault_ends_the_run_with_an_error(built_for, generate):
    _, err = built_for("gfx1151").lanefold(*generate, code=1, HIP_DOUBLE_FAILS="hipGraphLaunch")
    assert "error: ROCm failed while running kernels" in err


def test_a_runtime_that_finds_no_gpu_leaves_the_cpu_and_a_warning(built_for):
    device, warning = built_for("gfx1151").choice(HIP_DOUBLE_GPU="")
    assert device == "cpu" and RADEON in warning and "check rocminfo" in warning
