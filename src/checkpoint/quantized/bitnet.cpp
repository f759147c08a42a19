// BitNet b1.58 as transformers stores it: packed with a scale that divides or multiplies, or as float masters.

#include <cmath>
#include <mutex>
#include <numeric>

#include "checkpoint/known_formats.h"
#include "checkpoint/packing.h"
#include "checkpoint/quantized/module.h"
#include "checkpoint/quantized/quantized.h"

namespace lanefold {
namespace {

/// With R stored rows, bits 2j and 2j + 1 of stored row r hold row r + jR.
class PackedTernary : public Codec {
 public:
  PackedTernary(Tensor codes, Tensor scale, bool divides)
      : codes_(std::move(codes)), scale_(std::move(scale)), divides_(divides) {}

  void unpack(int row, UnpackedRow& to) const override {
    const uint8_t* __restrict from = as_numbers(stored_rows(codes_, row % codes_.shape[0]));
    uint8_t* __restrict codes = to.codes.data();
    const size_t shift = row / codes_.shape[0] * 2;
    for (size_t i = 0, columns = to.codes.size(); i < columns; ++i) codes[i] = from[i] >> shift & 3;
    to.row_scale = divides_ ? 1 / scalar_of(scale_) : scalar_of(scale_);
  }

  /// The pages go with the last of the four rows that they hold.
  void release(int first, int count) const override {
    const auto last_quarter = static_cast<int>(3 * codes_.shape[0]);
    const int begin = std::max(first, last_quarter);
    if (begin < first + count) release_rows(codes_, begin - last_quarter, first + count - begin);
  }

 private:
  Tensor codes_;
  Tensor scale_;
  bool divides_;
};

/// Rounds each weight to -1, 0 or 1 times the matrix's mean magnitude.
class Masters : public Codec {
 public:
  explicit Masters(Tensor masters) : masters_(std::move(masters)) {}

  void unpack(int row, UnpackedRow& to) const override {
    std::call_once(measured_, [this] { inverse_ = 1 / std::max(mean_magnitude(), kLeastMagnitude); });
    std::vector<float> numbers(to.codes.size());
    read(row, numbers);
    std::ranges::transform(numbers, to.codes.begin(), [inverse = inverse_](float number) {
      return static_cast<uint8_t>((number * inverse >= -0.5F ? 1 : 0) + (number * inverse > 0.5F ? 1 : 0));
    });
    to.row_scale = 1 / inverse_;
  }

  void release(int first, int count) const override { release_rows(masters_, first, count); }

 private:
  static constexpr float kLeastMagnitude = 1e-5F;

  void read(size_t row, std::span<float> to) const { widen(*masters_.type, stored_rows(masters_, row).data(), to); }

  float mean_magnitude() const {
    std::vector<float> numbers(masters_.shape[1]);
    std::vector<double> sums(numbers.size());  // by column, which vectorises
    for (size_t row = 0; row < masters_.shape[0]; ++row) {
      read(row, numbers);
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += std::abs(numbers[i]);
    }
    return static_cast<float>(std::reduce(sums.begin(), sums.end()) /
                              static_cast<double>(masters_.shape[0] * sums.size()));
  }

  Tensor masters_;
  mutable std::once_flag measured_;
  mutable float inverse_ = 1;
};

Status gather_packed(Tensors& tensors, bool divides) {
  const Format& format = *find_format("BitNet");
  for (const Module& module : Module::all_with("weight_scale", tensors)) {
    if (module.is_bank()) continue;
    if (!divides && module.has("bias")) {
      return refuse_format(module.weight_name(), "a packed autobitlinear, whose scale multiplies its bias too",
                           "use the model's float masters");
    }
    TRY(module.expect_weight("U8", format.name));
    const Tensor scale = TRY(module.take("weight_scale", Module::kAnyFloat, {}, format.name));
    const auto codec = std::make_shared<PackedTernary>(module.weight(), scale, divides);
    module.become(4 * module.rows(), module.stored_columns(), format, codec).quantizes_input = true;
  }
  return {};
}

/// transformers converts every linear that `modules_to_not_convert` does not name. That is lm_head, if it is absent.
Status gather_masters(const Config& settings, Tensors& tensors) {
  constexpr std::string_view kKey = "modules_to_not_convert";
  const std::vector<std::string> kept = settings.has(kKey) ? settings.texts(kKey) : std::vector<std::string>{"lm_head"};
  const auto is_kept = [&](std::string_view path) {
    return std::ranges::any_of(kept,
                               [&](const std::string& name) { return path.starts_with(name) || path.ends_with(name); });
  };
  if (!is_kept("lm_head") && !tensors.contains("lm_head.weight")) {
    settings.refuse(kKey, "but must name lm_head, which is tied to the embedding", ErrorKind::unsupported);
  }
  const Format& format = *find_format("BitNet");
  for (const Module& module : Module::all_with("weight", tensors)) {
    if (!(module.path().ends_with("_proj") || module.path() == "lm_head") || is_kept(module.path())) continue;
    if (module.is_bank()) continue;  // transformers converts only its Linear modules
    TRY(module.expect_weight(Module::kAnyFloat, "BitNet's online mode"));
    const auto codec = std::make_shared<Masters>(module.weight());
    module.become(module.rows(), module.stored_columns(), format, codec).quantizes_input = true;
  }
  return {};
}

constexpr Word kClasses[] = {{"bitlinear"}, {"autobitlinear"}};
constexpr Word kModes[] = {{"offline"}, {"online"}};

}  // namespace

Status gather_bitnet(const Config& settings, Tensors& tensors) {
  const bool is_auto = settings.choice("linear_class", kClasses, "bitlinear").name == "autobitlinear";
  const bool is_online = settings.choice("quantization_mode", kModes, "offline").name == "online";
  if (settings.flag("use_rms_norm")) {
    settings.refuse("use_rms_norm", "but lanefold runs only linears with no norm of their own", ErrorKind::unsupported);
  }
  TRY(settings.status());
  return is_auto && is_online ? gather_masters(settings, tensors) : gather_packed(tensors, !is_auto);
}

}  // namespace lanefold
