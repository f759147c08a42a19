#pragma once

#include <map>
#include <string>
#include <vector>

#include "checkpoint/gguf/types.h"

namespace lanefold {

template <class T>
std::string bytes_of(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// A GGUF whose fields may be anything. It starts as a whole llama of one layer, with a vocabulary.
struct GgufWriter {
  struct Entry {
    std::vector<uint64_t> sizes;  // innermost first
    uint32_t type = 0;
    std::optional<uint64_t> offset;  // by default, the next free place
  };

  // Each gives a value with its type before it.
  static std::string whole(uint32_t number) { return bytes_of(4) + bytes_of(number); }
  static std::string real(float number) { return bytes_of(6) + bytes_of(number); }
  static std::string text(const std::string& letters) { return bytes_of(8) + counted(letters); }
  static std::string list(uint32_t type, uint64_t count, const std::string& items) {
    return bytes_of(9) + bytes_of(type) + bytes_of(count) + items;
  }
  static std::string texts(const std::vector<std::string>& items) {
    std::string all;
    for (const std::string& item : items) all += counted(item);
    return list(8, items.size(), all);
  }
  static std::string counted(const std::string& letters) { return bytes_of<uint64_t>(letters.size()) + letters; }

  std::string header() const { return lay_out().first; }
  /// The data is zeros, of which there are at most 64 KiB.
  std::string file() const {
    auto [bytes, data] = lay_out();
    bytes.resize(round_up<size_t>(bytes.size(), 32) + std::min<uint64_t>(data, 1 << 16));
    return bytes;
  }

  uint32_t version = 3;
  std::map<std::string, std::string> keys{
      {"general.architecture", text("llama")},
      {"llama.block_count", whole(1)},
      {"llama.context_length", whole(64)},
      {"llama.embedding_length", whole(32)},
      {"llama.feed_forward_length", whole(32)},
      {"llama.attention.head_count", whole(2)},
      {"llama.attention.layer_norm_rms_epsilon", real(1e-5F)},
      {"tokenizer.ggml.model", text("llama")},
      {"tokenizer.ggml.tokens", texts({"<unk>", "<s>", "</s>", "▁", "a", "aa", "▁a", "<|im_end|>"})},
  };
  std::map<std::string, Entry> tensors{
      {"token_embd.weight", {{32, 8}, 8}},       {"output_norm.weight", {{32}}},
      {"blk.0.attn_norm.weight", {{32}}},        {"blk.0.ffn_norm.weight", {{32}}},
      {"blk.0.attn_q.weight", {{32, 32}, 2}},    {"blk.0.attn_k.weight", {{32, 32}, 1}},
      {"blk.0.attn_v.weight", {{32, 32}, 3}},    {"blk.0.attn_output.weight", {{32, 32}, 6}},
      {"blk.0.ffn_gate.weight", {{32, 32}, 20}}, {"blk.0.ffn_up.weight", {{32, 32}, 39}},
      {"blk.0.ffn_down.weight", {{32, 32}, 36}},
  };

 private:
  /// The header, and the size of the data.
  std::pair<std::string, uint64_t> lay_out() const {
    std::string bytes =
        "GGUF" + bytes_of(version) + bytes_of<uint64_t>(tensors.size()) + bytes_of<uint64_t>(keys.size());
    for (const auto& [key, value] : keys) bytes += counted(key) + value;
    uint64_t end = 0;
    for (const auto& [name, entry] : tensors) {
      bytes += counted(name) + bytes_of<uint32_t>(entry.sizes.size());
      uint64_t numbers = 1;
      for (const uint64_t size : entry.sizes) {
        bytes += bytes_of(size);
        numbers *= size;
      }
      bytes += bytes_of(entry.type) + bytes_of(entry.offset.value_or(end));
      const GgufType* type = find_gguf_type(entry.type);
      if (type == nullptr || type->block_columns == 0) continue;
      end += round_up<uint64_t>(numbers / type->block_columns * type->block_bytes + type->trailing_bytes, 32);
    }
    return {bytes, end};
  }
};

}  // namespace lanefold
