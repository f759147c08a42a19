"""Every codec gives exactly the values that its format's own tool gives."""

import json
import subprocess

import numpy as np
import packed_files
import pytest
import torch
from quantized_checkpoints import GGUF_TYPES

ROWS, COLUMNS = 12, 768


def weights(rows=ROWS, columns=COLUMNS):
    """Rows of very different sizes, with outliers, a row of zeros, and one full of ties."""
    random = np.random.default_rng(0)
    numbers = random.standard_t(3, (rows, columns)) * 10 ** random.uniform(-3, 1, (rows, 1))
    numbers[0], numbers[1] = 0, random.integers(-254, 255, columns) / 2
    return numbers.astype(np.float32)


@pytest.fixture
def read(bin_dir, tmp_path_factory):
    def run(path, name, *format):
        out = tmp_path_factory.mktemp("values")
        subprocess.run([bin_dir / "codec_driver", path, out, *format], check=True)
        return np.fromfile(out / name, np.float32)

    return run


@pytest.fixture
def gguf():
    return pytest.importorskip("gguf")


def write_gguf(gguf, path, add):
    import gguf_files

    writer = gguf.GGUFWriter(path, "llama")
    added = add(writer)
    gguf_files.finish(writer)
    return added


@pytest.mark.parametrize("name", GGUF_TYPES)
def test_gguf_types_on_random_bytes(name, gguf, read, tmp_path):
    kind = gguf.GGMLQuantizationType[name]
    columns, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(1).integers(0, 256, (64, COLUMNS // columns * size), dtype=np.uint8)
    write_gguf(gguf, tmp_path / "a.gguf", lambda writer: writer.add_tensor("w", blocks, raw_dtype=kind))
    with np.errstate(all="ignore"):  # some scales are infinite
        np.testing.assert_array_equal(read(tmp_path / "a.gguf", "w"), gguf.dequantize(blocks, kind).reshape(-1))


def test_i2_s_with_rows_that_end_inside_a_block(gguf, read, tmp_path):
    import gguf_files

    ternary = np.sign(weights(columns=160).round(1)) * np.float32(0.37)
    write_gguf(gguf, tmp_path / "a.gguf", lambda writer: gguf_files.add_matrix(writer, "w", ternary, "I2_S"))
    np.testing.assert_array_equal(read(tmp_path / "a.gguf", "w"), ternary.reshape(-1))


@pytest.mark.parametrize("name", ["Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0"])
def test_quantizing_gives_llama_cpps_values(name, gguf, read, tmp_path):
    kind = gguf.GGMLQuantizationType[name]
    write_gguf(gguf, tmp_path / "a.gguf", lambda writer: writer.add_tensor("w", weights()))
    expected = gguf.dequantize(gguf.quantize(weights(), kind), kind)
    np.testing.assert_array_equal(read(tmp_path / "a.gguf", "w", name), expected.reshape(-1))


AFFINE = [("affine", bits, group) for bits in (2, 3, 4, 5, 6, 8) for group in (32, 64, 128)]


@pytest.mark.parametrize(("mode", "bits", "group"), [*AFFINE, ("mxfp4", 4, 32), ("mxfp8", 8, 32), ("nvfp4", 4, 16)])
def test_mlx_modes(mode, bits, group, read, tmp_path):
    mx, nn = pytest.importorskip("mlx.core"), pytest.importorskip("mlx.nn")
    linear = nn.Linear(COLUMNS, ROWS, bias=False)
    linear.weight = mx.array(weights()).astype({32: mx.float16, 64: mx.bfloat16}.get(group, mx.float32))
    module = linear.to_quantized(group, bits, mode)
    mx.save_safetensors(str(tmp_path / "model"), {f"m.{name}": value for name, value in module.parameters().items()})
    (tmp_path / "config.json").write_text(
        json.dumps({"quantization": {"mode": mode, "bits": bits, "group_size": group}})
    )
    expected = packed_files.mlx_values(module).numpy()
    # With f32 scales the product is rounded, unless MLX fuses it with the sum.
    slack = np.abs(expected).max(1, keepdims=True) * 2.0**-22 * (group == 128)
    assert (np.abs(read(tmp_path, "m.weight").reshape(expected.shape) - expected) <= slack).all()


@pytest.mark.parametrize(
    ("settings", "pack"),
    [
        (None, packed_files.pack_nvfp4),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, packed_files.pack_fp8),
        ({"quant_method": "bitnet"}, packed_files.ternary_packer(divides=True)),
        ({"quant_method": "bitnet", "linear_class": "autobitlinear"}, packed_files.ternary_packer(divides=False)),
    ],
)
def test_packed_safetensors(settings, pack, read, tmp_path):
    matrix = torch.randn(140, 272, generator=torch.Generator().manual_seed(0))
    values = packed_files.write_packed(tmp_path, {"quantization_config": settings}, {"a_proj.weight": matrix}, pack)
    np.testing.assert_array_equal(read(tmp_path, "a_proj.weight"), values["a_proj.weight"].numpy().reshape(-1))


def test_float_masters(read, tmp_path):
    from transformers.integrations.bitnet import WeightQuant

    matrix = torch.randn(140, 272, generator=torch.Generator().manual_seed(0))
    settings = {"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "online"}
    packed_files.write_packed(tmp_path, {"quantization_config": settings}, {"a_proj.weight": matrix}, None)
    with torch.compiler.set_stance("force_eager"):
        expected = WeightQuant.apply(matrix).numpy().reshape(-1)
    np.testing.assert_allclose(read(tmp_path, "a_proj.weight"), expected, rtol=1e-6)  # the mean is summed otherwise


def test_a_nan_code_spoils_its_row_and_no_other(read, tmp_path):
    def damaged(matrix):
        stored, values = packed_files.pack_fp8(matrix)
        stored["weight"].view(torch.uint8)[2, 200] = 0xFF
        return stored, values

    config = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    packed_files.write_packed(tmp_path, config, {"a_proj.weight": torch.ones(4, 256)}, damaged)
    assert np.isnan(read(tmp_path, "a_proj.weight").reshape(4, -1)).any(1).tolist() == [False, False, True, False]
