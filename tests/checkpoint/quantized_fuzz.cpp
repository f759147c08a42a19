#include "checkpoint/quantized/quantized.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/safetensors_writer.h"

namespace lanefold {
namespace {

constexpr const char* kSettings[] = {
    R"("bits": 3, "group_size": 32)",
    R"("bits": 4)",
    R"("bits": 6, "a_proj": {"bits": 5, "group_size": 32})",
    R"("bits": 4, "mode": "nvfp4")",
    R"("bits": 8, "mode": "mxfp8")",
    R"("quant_method": "modelopt")",
    R"("quant_method": "fp8", "weight_block_size": [128, 128])",
    R"("quant_method": "bitnet")",
    R"("quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "online")",
};
constexpr const char* kMembers[] = {"weight", "scales", "biases", "weight_scale", "weight_scale_2", "weight_scale_inv"};
constexpr std::pair<const char*, uint64_t> kTypes[] = {{"U32", 4}, {"U8", 1}, {"F8_E4M3", 1}, {"F16", 2}, {"F32", 4}};

/// The first byte picks the settings, and each four after it a tensor's name, type, rows and columns.
void fuzz(std::span<const uint8_t> input) {
  const char* settings = kSettings[input[0] % std::size(kSettings)];
  std::map<std::string, TensorToWrite> described;
  for (input = input.subspan(1); input.size() >= 4; input = input.subspan(4)) {
    const auto [type, bytes] = kTypes[input[1] % std::size(kTypes)];
    std::vector<uint64_t> shape{input[2], input[3]};
    std::erase(shape, 0);
    described[formatted("a_proj.{}", kMembers[input[0] % std::size(kMembers)])] = {shape, type, bytes};
  }
  const std::string file = safetensors_of(described);
  StoredWeights weights{"input", parse_safetensors(std::as_bytes(std::span(file)), "input").value()};
  if (!gather_quantized(Config::parse(formatted(R"({{"quantization": {{{}}}}})", settings), "").value(), weights))
    return;
  for (const auto& [name, tensor] : weights.tensors) {
    if (!tensor.codec) continue;
    UnpackedRow row(tensor.format->scheme, static_cast<int>(tensor.shape[1]));
    tensor.codec->unpack(static_cast<int>(tensor.shape[0]) - 1, row);
  }
}

}  // namespace
}  // namespace lanefold

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) lanefold::fuzz({data, size});
  return 0;
}
