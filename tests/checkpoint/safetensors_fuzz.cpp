#include <cstdlib>
#include <string>

#include "checkpoint/safetensors.h"
#include "checkpoint/safetensors_writer.h"

namespace {

void check(const std::string& text) {
  const auto file = std::as_bytes(std::span(text));
  const auto tensors = lanefold::parse_safetensors(file, "input");
  if (!tensors) return;
  for (const auto& [name, tensor] : *tensors) {
    const auto start = static_cast<size_t>(tensor.bytes.data() - file.data());
    if (tensor.bytes.empty() || start > file.size() || tensor.bytes.size() > file.size() - start) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(reinterpret_cast<const char*>(data), size);
  check(input);
  // A fuzzer seldom finds a whole header, so the input also fills each hole of one.
  const std::string start = R"({"a": {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}, "b": )";
  for (const std::string& entry : {
           input,
           R"({"dtype": "F16", "data_offsets": [4, 16], "shape": [)" + input + "]}",
           R"({"dtype": "F16", "shape": [2, 3], "data_offsets": [)" + input + "]}",
           R"({"shape": [2, 3], "data_offsets": [4, 16], "dtype": )" + input + "}",
       }) {
    check(lanefold::safetensors_with_header(start + entry + "}", 16));
  }
  return 0;
}
