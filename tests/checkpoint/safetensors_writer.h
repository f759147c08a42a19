#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/result.h"

namespace lanefold {

struct TensorToWrite {
  std::vector<uint64_t> shape;
  std::string type = "F32";
  uint64_t element_bytes = 4;
};

/// A file with this header, whatever it says, and `data_bytes` bytes after it. Byte i of the data is i % 251.
inline std::string safetensors_with_header(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  std::string file = std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
  for (size_t i = 0; i < data_bytes; ++i) file += static_cast<char>(i % 251);
  return file;
}

/// A well-formed file, with its data in the order of the names.
inline std::string safetensors_of(const std::map<std::string, TensorToWrite>& tensors) {
  std::string header = R"({"__metadata__": {"format": "pt"})";
  uint64_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    uint64_t bytes = tensor.element_bytes;
    std::string shape;
    for (const uint64_t size : tensor.shape) {
      bytes *= size;
      shape += formatted("{}{}", shape.empty() ? "" : ",", size);
    }
    header += formatted(R"(, "{}": {{"dtype": "{}", "shape": [{}], "data_offsets": [{}, {}]}})", name, tensor.type,
                        shape, end, end + bytes);
    end += bytes;
  }
  return safetensors_with_header(header + "}", end);
}

}  // namespace lanefold
