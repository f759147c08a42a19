#pragma once

#include <functional>

#include "checkpoint/gguf/file.h"

namespace lanefold {

/// Turns a GGUF's keys into the members of a config.json. Like a Config, it goes on past an error, which the GGUF's
/// metadata keeps. A member that is set again takes the later value.
class Settings {
 public:
  /// Takes the tensors out of `gguf` that describe its rope.
  Settings(Gguf& gguf, std::string_view architecture, std::string_view model_type)
      : gguf_(gguf), architecture_(architecture), model_type_(model_type) {}

  // One for each kind of model.
  void read_llama();
  void read_decoder();
  void read_phi3();
  void read_gemma3();
  void read_bitnet();
  void read_gpt2();

  // These are in sparse_settings.cpp.
  void read_qwen3_moe();
  void read_gpt_oss();
  void read_glm4_moe();
  void read_gemma4();
  void read_mamba2();
  void read_granite();
  void read_nemotron_h();
  void read_qwen3_5();
  void read_qwen3_5_moe();

  std::string_view model_type() const { return model_type_; }
  int layers() const { return layers_; }
  /// The file's last layers, if it has any that predict further tokens.
  bool predicts_ahead(int layer) const { return layer >= layers_ && layer < layers_ + layers_ahead_; }
  /// As in Tensor, for the queries' and keys' matrices.
  int paired_head_size() const { return turns_neighbours_ ? head_size_ : 0; }
  Result<Config> finish();

 private:
  /// What a family calls the sizes under `ssm`.
  struct SsmKeys {
    std::string_view heads, head_size, state_size, groups, taps, convolution_bias;
  };

  std::string key(std::string_view name) const { return formatted("{}.{}", architecture_, name); }
  const Config& metadata() const { return gguf_.metadata; }
  int size(std::string_view name) const { return metadata().size(key(name)); }
  /// 0 if it is absent.
  int count(std::string_view name) const { return metadata().integer(key(name), 0, kMaxConfigSize, 0); }
  /// From a list, or from one number for all layers.
  std::vector<int> by_layer(std::string_view name, std::optional<int> fallback = {}) const;
  bool has_in_a_layer(std::string_view tensor) const;
  uint64_t vocabulary() const;
  double epsilon() const;

  /// `value` is a number, a flag or JSON.
  template <class T>
  void set(std::string_view name, const T& value) {
    members_ += formatted(R"("{}": {}, )", name, value);
  }
  void set_layer_types(std::string_view name, const std::function<const char*(int layer)>& type_of);

  void read_depth();
  void read_sizes();
  void read_layers();
  void read_tables();
  void read_soft_cap();
  std::vector<int> read_sliding_layers();
  void read_rope();
  std::string read_yarn();
  std::string take_factors(const std::string& tensor, double multiple = 1);
  void read_experts();
  void read_sigmoid_routing();
  void read_mamba(const SsmKeys& keys);
  void refuse_unless_absent(std::string_view name, std::string_view complaint);

  Gguf& gguf_;
  std::string_view architecture_;
  std::string_view model_type_;
  std::string members_;
  int layers_ = 1;
  int layers_ahead_ = 0;
  int width_ = 1;
  int heads_ = 1;
  int head_size_ = 1;
  std::vector<int> kv_heads_;  // by layer, with 0 for a layer that has none
  std::vector<int> mlp_widths_;
  bool turns_neighbours_ = false;  // llama.cpp's converter has reordered rows for a rope that does
};

}  // namespace lanefold
