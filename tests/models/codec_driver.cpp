// Writes the values of a checkpoint's quantised matrices as raw f32, each to a file of its name, for test_codecs.py.
//
//   codec_driver GGUF|FOLDER OUT [FORMAT]
//
// With FORMAT, the plain matrices are quantised to it. It fails if a row breaks a rule of its scheme.

#include <algorithm>
#include <cmath>
#include <fstream>

#include "base/log.h"
#include "checkpoint/folder.h"
#include "checkpoint/gguf/parts.h"
#include "checkpoint/known_formats.h"
#include "checkpoint/quantized/quantized.h"
#include "ops/derived_weights.h"

namespace lanefold {
namespace {

Result<Tensors> tensors_in(const std::filesystem::path& path) {
  if (const auto gguf = TRY(find_gguf(path))) return TRY(map_gguf_parts(*gguf)).tensors;
  StoredWeights weights{path.string(), TRY(map_tensors(path))};
  TRY(gather_quantized(TRY(read_model_config(path)), weights));
  return weights.tensors;
}

bool follows_scheme(const UnpackedRow& row) {
  const Scheme& scheme = row.scheme;
  const auto is_code = [&](uint8_t code) {
    return scheme.levels == Levels::e4m3 ? (code & 0x7f) != 0x7f : code < 1 << scheme.bits;
  };
  const auto is_held = [&](float number) {
    return std::isnan(number) || round_to(scheme.scale_type, number) == number;
  };
  const auto is_scale = [&](float number) {
    return scheme.nested ? number >= -128 && number <= 127 && std::floor(number) == number : is_held(number);
  };
  using std::ranges::all_of;
  return all_of(row.codes, is_code) && all_of(row.scales, is_scale) && all_of(row.offsets, is_scale) &&
         all_of(row.block_scales, is_held) && all_of(row.block_offsets, is_held) &&
         (scheme.row_scales || row.row_scale == 1);
}

Status write(const Weight& weight, const std::filesystem::path& path) {
  const WeightPart& part = weight.parts.front();
  UnpackedRow row(part.format->scheme, weight.columns);
  for (int i = 0; i < part.rows; ++i) {
    part.unpack(i, row);
    if (!follows_scheme(row)) return fail(ErrorKind::bad_input, "row {} of {} breaks its scheme", i, part.name);
  }
  weight.release_rows(0, part.rows);
  const std::vector<float> values = weight.read_all();
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(values.data()), std::ssize(values) * 4);
  return {};
}

Status run(const std::filesystem::path& path, const std::filesystem::path& out, const Format* format) {
  for (const auto& [name, tensor] : TRY(tensors_in(path))) {
    if (tensor.shape.size() != 2 || (!tensor.codec && format == nullptr)) continue;
    const WeightPart part{.name = name,
                          .type = tensor.type.value_or(DType::f32),
                          .rows = static_cast<int>(tensor.shape[0]),
                          .data = tensor.bytes.data(),
                          .row_stride = tensor.shape[1],
                          .format = tensor.format,
                          .codec = tensor.codec};
    const Weight weight{{part}, static_cast<int>(tensor.shape[1])};
    TRY(write(tensor.codec ? weight : quantize(weight, *format), out / name));
  }
  return {};
}

}  // namespace
}  // namespace lanefold

int main(int count, char** words) {
  if (count != 3 && count != 4) return 2;
  const auto status = lanefold::run(words[1], words[2], count == 4 ? lanefold::find_format(words[3]) : nullptr);
  if (!status) lanefold::log_error(status.error().message);
  return status ? 0 : 1;
}
