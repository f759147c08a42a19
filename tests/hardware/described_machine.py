"""A machine that exists only as files, and a copy of `lanefold` that runs on it with the libraries a test picks."""

import shutil

from cli.program import Program

GIB = 2**30
RADEON = "AMD Radeon 8060S Graphics"
TINY_SHAPE = ["--shape", "smollm2-135m", "--layers", 1]


class Machine:
    """It starts with 31 GiB of RAM, of which 30 are available, no GPU and no GPU back end."""

    def __init__(self, bin_dir, folder):
        self.root = folder / "root"
        self.libraries = folder / "lib/lanefold"
        self.libraries.mkdir(parents=True)
        (folder / "bin").mkdir()
        shutil.copy(bin_dir / "lanefold", folder / "bin")
        self.lanefold = Program(folder / "bin", "auto")
        self.lanefold.environment.pop("HSA_OVERRIDE_GFX_VERSION", None)
        self.lanefold.environment["LANEFOLD_SYSTEM_ROOT"] = str(self.root)
        self.write("proc/meminfo", f"MemTotal: {31 << 20} kB\nMemAvailable: {30 << 20} kB")

    def write(self, name, text=""):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(f"{text}\n")

    def add_pci_device(self, bus, vendor, driver, kind="0x030000", **files):
        folder = f"sys/bus/pci/devices/0000:{bus:02x}:00.0"
        for name, text in {"vendor": vendor, "class": kind, **files}.items():
            self.write(f"{folder}/{name}", text)
        (self.root / folder / "driver").symlink_to(f"../../drivers/{driver}")

    def add_amd_gpu(self, bus=0xC5, device="0x1586", version=110501, vram=96 * GIB, used=GIB // 8, gtt=15 * GIB):
        """By default the Radeon 8060S."""
        memory = {"mem_info_vram_total": vram, "mem_info_vram_used": used, "mem_info_gtt_total": gtt}
        self.add_pci_device(bus, "0x1002", "amdgpu", device=device, revision="0xc1", **memory)
        nodes = "sys/class/kfd/kfd/topology/nodes"
        self.write(f"{nodes}/0/properties", "cpu_cores_count 32\nsimd_count 0\nlocation_id 0\ndomain 0")
        properties = f"simd_count 80\ngfx_target_version {version}\nlocation_id {bus << 8}\ndomain 0\n"
        self.write(f"{nodes}/{bus}/properties", properties + "drm_render_minor 128")
        self.write("usr/share/libdrm/amdgpu.ids", f"1.0.0\n1586,\tC2,\tAnother\n1586,\tC1,\t{RADEON}")
        self.write("dev/kfd")
        self.write("dev/dri/renderD128")

    def gpus(self, *arguments, **variables):
        cpu, *gpus = self.lanefold.json("devices", *arguments, **variables)["devices"]
        assert (cpu["backend"], cpu["vendor"], cpu["usable"]) == ("cpu", "none", True)
        return gpus

    def choice(self, *arguments, **variables):
        """The device that a run takes, and what it writes to stderr."""
        out, err = self.lanefold("inspect", *TINY_SHAPE, *arguments, **variables)
        return out.split()[2], err
