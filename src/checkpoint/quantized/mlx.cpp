// MLX: `weight` is U32, with `scales` and, in the affine mode, `biases` beside it.

#include "checkpoint/known_formats.h"
#include "checkpoint/quantized/grouped_codec.h"
#include "checkpoint/quantized/module.h"
#include "checkpoint/quantized/quantized.h"

namespace lanefold {
namespace {

/// Settings that are left out take their mode's defaults.
Result<Format> read_format(const Config& settings, const Module& module) {
  const std::string mode = settings.text("mode", "affine");
  const bool is_float = mode == "mxfp4" || mode == "mxfp8" || mode == "nvfp4";
  const Format* format = find_format(is_float ? mode : "MLX4");
  const int bits = settings.size("bits", format->scheme.bits);
  const int group = settings.size("group_size", format->scheme.group);
  TRY(settings.status());
  if (!is_float) format = mode == "affine" ? find_format(mlx_affine_name(bits, group)) : nullptr;
  if (format != nullptr && format->scheme.bits == bits && format->scheme.group == group) return *format;
  return refuse_format(module.weight_name(), formatted("MLX {:.20} of {} bits in groups of {}", mode, bits, group),
                       "quantise the model again as affine, with 2 to 6 or 8 bits in groups of 32, 64 or 128");
}

Status gather_module(const Module& module, Format format) {
  Scheme& scheme = format.scheme;
  TRY(module.expect_weight("U32", format.name));
  const uint64_t row_bits = module.stored_columns() * 32;
  if (row_bits % (scheme.bits * scheme.group) != 0) {
    return fail(ErrorKind::bad_input,
                "{:.200} has {} bits in a row, which are not whole groups of {}; check that config.json belongs with "
                "the weights",
                module.weight_name(), row_bits, format.name);
  }
  const uint64_t columns = row_bits / scheme.bits;
  const std::vector<uint64_t> groups{module.rows(), columns / scheme.group};
  GroupedCodec::Stored stored{
      module.weight(), TRY(module.take("scales", scheme.offsets ? Module::kAnyFloat : "U8", groups, format.name))};
  if (scheme.offsets) {
    stored.offsets = TRY(module.take("biases", stored.scales.type_name, groups, format.name));
    scheme.scale_type = *stored.scales.type;
  }
  module.become(module.rows(), columns, std::move(format), std::make_shared<GroupedCodec>(std::move(stored)));
  return {};
}

}  // namespace

Status gather_mlx(const Config& settings, Tensors& tensors) {
  for (const Module& module : Module::all_with("scales", tensors)) {
    const std::string& path = module.path();
    const bool has_own = settings.has_section(path);
    if (!has_own && !settings.flag(path, true)) settings.refuse(path, "but that module has scales");
    TRY(gather_module(module, TRY(read_format(has_own ? settings.section(path) : settings, module))));
  }
  return {};
}

}  // namespace lanefold
