#pragma once

#include "checkpoint/gguf/translation.h"
#include "engine/model_text.h"
#include "models/scope.h"

namespace lanefold {

/// Does all that loading does with a GGUF's bytes, for sanitizers to watch. Gives whether it held a whole model.
inline bool exercise_gguf(const std::string& file) {
  Result<Gguf> gguf = parse_gguf(std::as_bytes(std::span(file)), "input");
  if (!gguf) return false;
  for (const auto& [name, tensor] : gguf->tensors) {
    if (!tensor.codec) continue;
    UnpackedRow row(tensor.format->scheme, static_cast<int>(tensor.shape[1]));
    tensor.codec->unpack(static_cast<int>(tensor.shape[0]) - 1, row);
  }
  if (const Result<Tokenizer> tokenizer = tokenizer_of(*gguf)) {
    tokenizer->decode(tokenizer->encode("aaa<s>", true).value_or(std::vector<TokenId>()));
  }
  Result<Translation> model = translate_gguf(*std::move(gguf));
  if (!model) return false;
  const WeightSource source{std::move(model->weights)};
  Recorder recorder(source, DType::f16, 1);
  find_family(model->config).value()->record(model->config, Scope(recorder));
  const Result<Recording> recording = std::move(recorder).finish();
  if (!recording || !model->config.status()) return false;
  for (const Weight& weight : recording->program.weights()) weight.read_all();
  return true;
}

}  // namespace lanefold
