"""`devices` and the choice of a device, on described machines whose GPUs have no runtime."""

import os

import pytest
from described_machine import GIB, RADEON, TINY_SHAPE, Machine


@pytest.fixture
def machine(bin_dir, tmp_path):
    return Machine(bin_dir, tmp_path / "my machine")


def test_a_machine_with_no_gpu_of_ours_runs_on_the_cpu_in_silence(machine):
    machine.add_pci_device(1, "0x1a03", "ast")
    machine.add_pci_device(2, "0x1002", "snd_hda_intel", kind="0x040300")
    assert machine.gpus() == []
    assert machine.choice() == ("cpu", "")


def test_a_gpu_is_described_although_its_back_end_was_not_built(machine):
    machine.add_amd_gpu()
    [gpu] = machine.gpus()
    assert (gpu["vendor"], gpu["name"], gpu["gfx_target"], gpu["wave_width"]) == ("AMD", RADEON, "gfx1151", 32)
    assert (gpu["memory_bytes"], gpu["memory_limit_bytes"]) == (96 * GIB, 96 * GIB * 4 // 5)
    assert (gpu["id"], gpu["usable"]) == (None, False)
    assert gpu["reason"] == "this build has no ROCm back end; install ROCm and build again"

    device, warning = machine.choice()
    assert device == "cpu"
    assert warning.startswith(f"warning: running on the CPU because {RADEON}") and gpu["reason"] in warning
    assert gpu["reason"] in machine.lanefold.refusal("inspect", *TINY_SHAPE, "--device", "rocm")
    assert machine.choice("--device", "cpu") == ("cpu", "")


def test_a_library_that_does_not_load_gives_a_warning_with_the_loaders_words(machine):
    machine.add_amd_gpu()
    (machine.libraries / "liblanefold-rocm.so").write_text("")
    device, warning = machine.choice()
    assert device == "cpu"
    assert "cannot load the ROCm back end" in warning and "liblanefold-rocm.so" in warning


def test_a_container_without_the_device_file_is_told_how_to_get_it(machine):
    machine.add_amd_gpu()
    (machine.root / "dev/kfd").unlink()
    assert "--device /dev/kfd" in machine.gpus()[0]["reason"]


@pytest.mark.parametrize("file", ["dev/kfd", "dev/dri/renderD128"])
def test_a_closed_device_file_is_named(machine, file):
    machine.add_amd_gpu()
    path = machine.root / file
    path.chmod(0)
    if os.access(path, os.W_OK):  # root opens any file, but not a link to itself
        path.unlink()
        path.symlink_to(path.name)
    [gpu] = machine.gpus()
    assert gpu["architecture"] == "gfx1151"
    assert f"/{file}, which this user may not open; join its group, usually render" in gpu["reason"]


def test_every_gpu_is_listed_and_what_is_unknown_is_null(machine):
    machine.add_amd_gpu(bus=3, device="0x74a1", version=90402, vram=192 * GIB)
    machine.add_amd_gpu(vram=GIB // 2, gtt=110 * GIB)
    machine.add_pci_device(1, "0x10de", "nouveau", device="0x2684")
    nvidia, instinct, apu = machine.gpus()
    assert (nvidia["vendor"], nvidia["name"]) == ("NVIDIA", "GPU 10de:2684")
    assert [nvidia[key] for key in ["architecture", "memory_bytes", "memory_limit_bytes"]] == [None] * 3
    assert "nouveau" in nvidia["reason"]
    assert (instinct["architecture"], instinct["wave_width"], instinct["integrated"]) == ("gfx942", 64, False)
    assert apu["memory_limit_bytes"] == 24 * GIB
    assert all(word in machine.lanefold("devices")[0] for word in ["gfx942", "192.00 GiB", RADEON, "nouveau"])


def test_apple_silicon_is_told_that_its_gpu_is_not_driven(machine):
    machine.write("proc/device-tree/compatible", "apple,j314s\0apple,t6000\0apple,arm-platform\0")
    machine.write("proc/device-tree/model", "Apple MacBook Pro (14-inch, M1 Pro, 2021)\0")
    [gpu] = machine.gpus()
    assert (gpu["vendor"], gpu["apple_silicon"], gpu["budget_source"]) == ("Apple", True, "unified")
    device, warning = machine.choice()
    assert device == "cpu" and "does not drive the GPU of Apple silicon yet" in warning


def test_threads_and_memory_respect_the_cgroup(machine):
    machine.write("proc/self/cgroup", "0::/")
    machine.write("sys/fs/cgroup/cpu.max", "100000 100000")
    machine.write("sys/fs/cgroup/memory.max", 4 * GIB)
    machine.write("sys/fs/cgroup/memory.current", GIB)
    assert machine.lanefold.json("inspect", *TINY_SHAPE)["budget_bytes"] == 3 * GIB
    assert "1 thread)" in machine.lanefold("inspect", *TINY_SHAPE)[0]


def test_a_users_limit_stops_later_sources_from_being_read(machine):
    machine.add_amd_gpu()
    machine.write("proc/self/cgroup", "0::/")
    machine.write("sys/fs/cgroup/memory.max")
    for file in ["sys/fs/cgroup/memory.max", "sys/bus/pci/devices/0000:c5:00.0/mem_info_vram_used"]:
        (machine.root / file).unlink()
        os.mkfifo(machine.root / file)  # whoever reads it waits for ever
    by_flag = machine.lanefold.json("inspect", *TINY_SHAPE, "--memory-limit", "8G", LANEFOLD_MEMORY_LIMIT="1G")
    assert (by_flag["budget_bytes"], by_flag["budget_source"]) == (8 * GIB, "user")
    assert machine.gpus(LANEFOLD_MEMORY_LIMIT="8.5g")[0]["memory_limit_bytes"] == 8.5 * GIB


def test_a_limit_beyond_all_memory_applies_with_a_warning(machine):
    out, err = machine.lanefold("inspect", *TINY_SHAPE, "--memory-limit", "1T")
    assert "1.00 TiB" in out and "more than all 31.00 GiB" in err
