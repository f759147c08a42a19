// NVIDIA's ModelOpt NVFP4, the block FP8 of DeepSeek and Qwen, and OpenAI's MXFP4 experts.

#include "checkpoint/known_formats.h"
#include "checkpoint/quantized/grouped_codec.h"
#include "checkpoint/quantized/module.h"
#include "checkpoint/quantized/quantized.h"

namespace lanefold {
namespace {

/// These formats' own kernels quantise activations too, and perhaps the KV cache.
void drop_activation_scales(StoredWeights& weights, std::string_view format) {
  std::erase_if(weights.tensors, [](const auto& entry) {
    const std::string_view member = std::string_view(entry.first).substr(entry.first.rfind('.') + 1);
    return member == "input_scale" || member == "activation_scale" || member == "k_scale" || member == "v_scale";
  });
  weights.notes.push_back(
      formatted("only the weights are {}: activations and the KV cache are not rounded to it", format));
}

}  // namespace

Status gather_modelopt(StoredWeights& weights) {
  const Format& format = *find_format("ModelOpt_NVFP4");
  const std::vector<Module> modules = Module::all_with("weight_scale_2", weights.tensors);
  for (const Module& module : modules) {
    TRY(module.expect_weight("U8", format.name));
    const uint64_t columns = module.stored_columns() * 2;
    const uint64_t groups = divide_up<uint64_t>(columns, format.scheme.group);
    GroupedCodec::Stored stored{module.weight(),
                                TRY(module.take("weight_scale", "F8_E4M3", {module.rows(), groups}, format.name))};
    stored.matrix_scale = TRY(module.take("weight_scale_2", Module::kAnyFloat, {}, format.name));
    module.become(module.rows(), columns, format, std::make_shared<GroupedCodec>(std::move(stored)));
  }
  if (!modules.empty()) drop_activation_scales(weights, "NVFP4");
  return {};
}

Status gather_block_fp8(const Config& settings, StoredWeights& weights) {
  const Format& format = *find_format("FP8");
  const auto side = static_cast<uint64_t>(format.scheme.group);
  const std::vector<Module> modules = Module::all_with("weight_scale_inv", weights.tensors);
  for (const Module& module : modules) {
    const std::vector<double> block = settings.positives("weight_block_size", 2);
    TRY(settings.status());
    if (block != std::vector<double>(2, format.scheme.group)) {
      return refuse_format(module.weight_name(), formatted("FP8 in blocks of {} by {}", block[0], block[1]),
                           "use a release with blocks of 128 by 128");
    }
    TRY(module.expect_weight("F8_E4M3", format.name));
    const std::vector<uint64_t> blocks{divide_up(module.rows(), side), divide_up(module.stored_columns(), side)};
    GroupedCodec::Stored stored{module.weight(),
                                TRY(module.take("weight_scale_inv", Module::kAnyFloat, blocks, format.name))};
    stored.rows_per_scale = format.scheme.group;
    stored.rows_per_matrix = static_cast<int>(module.rows());
    module.become(module.rows(), module.stored_columns(), format, std::make_shared<GroupedCodec>(std::move(stored)));
  }
  if (!modules.empty()) drop_activation_scales(weights, "FP8");
  return {};
}

Status gather_mxfp4(Tensors& tensors) {
  const Format& format = *find_format("MXFP4");
  constexpr uint64_t kGroupBytes = 16;
  for (auto& [name, tensor] : tensors) {  // which are [experts, rows, groups, bytes]
    std::vector<uint64_t>& shape = tensor.shape;
    if (!tensor.stored_name.ends_with("_blocks")) continue;
    if (shape.size() != 4 || shape[3] != kGroupBytes) {
      return fail(ErrorKind::bad_input, "{:.200} has the shape {} where MXFP4 needs [experts, rows, groups, {}]",
                  tensor.stored_name, shown(shape), kGroupBytes);
    }
    shape = {shape[0], shape[1], shape[2] * kGroupBytes};
  }
  for (const Module& module : Module::all_with("scales", tensors)) {
    TRY(module.expect_weight("U8", format.name));
    const uint64_t groups = divide_up(module.stored_columns(), kGroupBytes);
    GroupedCodec::Stored stored{module.weight(),
                                TRY(module.take("scales", "U8", {module.rows(), groups}, format.name))};
    module.become(module.rows(), module.stored_columns() * 2, format,
                  std::make_shared<GroupedCodec>(std::move(stored)));
  }
  return {};
}

}  // namespace lanefold
