#include "checkpoint/quantized/quantized.h"

#include <algorithm>

namespace lanefold {
namespace {

Failure refuse_method(std::string_view method, const Tensors& tensors) {
  const auto packed = std::ranges::find_if(tensors, [](const auto& entry) { return !entry.second.type; });
  return refuse_format(packed == tensors.end() ? "each matrix" : packed->first, method,
                       "use the model's GGUF, MLX, FP8, NVFP4 or 16-bit release");
}

Status gather(const Config& model, StoredWeights& weights) {
  const Config settings = model.section(model.has("quantization") ? "quantization" : "quantization_config");
  const std::string method = settings.text("quant_method", "");
  TRY(model.status());
  if (model.flag("quantize_activations")) {
    weights.notes.emplace_back("quantize_activations is not followed: only the weights are in MLX's format");
  }
  if (method == "bitnet") return gather_bitnet(settings, weights.tensors);
  if (method == "mxfp4") return gather_mxfp4(weights.tensors);
  if (method == "fp8") return gather_block_fp8(settings, weights);
  if (method.empty() && settings.has("bits")) return gather_mlx(settings, weights.tensors);
  // ModelOpt's older checkpoints say nothing in config.json.
  if (method.empty() || method == "modelopt") return gather_modelopt(weights);
  return refuse_method(method, weights.tensors);
}

}  // namespace

Status gather_quantized(const Config& model, StoredWeights& weights) {
  const Status gathered = gather(model, weights);
  TRY(model.status());  // whose errors name their file already
  return gathered ? gathered : within(weights.name, gathered.error());
}

}  // namespace lanefold
