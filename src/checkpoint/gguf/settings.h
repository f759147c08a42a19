#pragma once

#include "checkpoint/gguf/file.h"

namespace lanefold {

/// Turns a GGUF's keys into the members of a config.json. Like a Config, it goes on past an error, which the GGUF's
/// metadata keeps.
class Settings {
 public:
  /// Takes the tensors out of `gguf` that describe its rope.
  Settings(Gguf& gguf, std::string_view architecture) : gguf_(gguf), architecture_(architecture) {}

  // One for each kind of model.
  void read_llama();
  void read_decoder();
  void read_phi3();
  void read_gemma3();
  void read_bitnet();
  void read_gpt2();

  int head_size() const { return head_size_; }
  Result<Config> finish(std::string_view model_type);

 private:
  std::string key(std::string_view name) const { return formatted("{}.{}", architecture_, name); }
  const Config& metadata() const { return gguf_.metadata; }
  /// `value` is a number, a flag or JSON.
  template <class T>
  void set(std::string_view name, const T& value) {
    members_ += formatted(R"("{}": {}, )", name, value);
  }

  void read_tables();
  void read_rope();
  std::string read_yarn();
  std::string take_factors(const std::string& tensor, double multiple = 1);
  void refuse_unless_absent(std::string_view name, std::string_view complaint);

  Gguf& gguf_;
  std::string_view architecture_;
  std::string members_;
  int layers_ = 1;
  int width_ = 1;
  int heads_ = 1;
  int head_size_ = 1;
};

}  // namespace lanefold
