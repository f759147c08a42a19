#include "checkpoint/safetensors.h"

#include <random>

#include "checkpoint/safetensors_writer.h"
#include "support/results.h"

namespace lanefold {
namespace {

Result<Tensors> parse(const std::string& file) { return parse_safetensors(std::as_bytes(std::span(file)), "file"); }

Result<Tensors> parse_entry(const std::string& entry, size_t data_bytes = 8) {
  return parse(safetensors_with_header(R"({"w": )" + entry + "}", data_bytes));
}

std::map<std::string, TensorToWrite> random_tensors(std::mt19937& random) {
  const TensorToWrite types[] = {{{}, "F32", 4}, {{}, "F16", 2}, {{}, "BF16", 2}, {{}, "BOOL", 1}, {{}, "I64", 8}};
  std::map<std::string, TensorToWrite> tensors;
  for (size_t count = 1 + random() % 5; tensors.size() < count;) {
    TensorToWrite tensor = types[random() % std::size(types)];
    tensor.shape.resize(random() % 4);
    for (uint64_t& size : tensor.shape) size = 1 + random() % 5;
    tensors[std::to_string(random() % 100)] = tensor;
  }
  return tensors;
}

TEST(Safetensors, ReadsBackWhatWasWritten) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const auto written = random_tensors(random);
    const std::string file = safetensors_of(written);
    const Tensors tensors = must(parse(file));
    ASSERT_EQ(tensors.size(), written.size());
    size_t offset = 0;
    for (const auto& [name, expected] : written) {
      const Tensor& tensor = tensors.at(name);
      EXPECT_EQ(tensor.shape, expected.shape);
      EXPECT_EQ(tensor.type_name, expected.type);
      EXPECT_EQ(tensor.type.has_value(), expected.type.find('F') != std::string::npos);
      for (const std::byte byte : tensor.bytes) ASSERT_EQ(static_cast<size_t>(byte), offset++ % 251);
    }
  }
}

TEST(Safetensors, RefusesEveryCut) {
  std::mt19937 random(2);
  const std::string file = safetensors_of(random_tensors(random));
  for (size_t size = 0; size < file.size(); ++size) {
    ASSERT_TRUE(refused(parse(file.substr(0, size)), ErrorKind::bad_input, "download it again")) << size;
  }
}

TEST(Safetensors, ADamagedHeaderNeverLeadsOutsideTheFile) {
  std::mt19937 random(3);
  int accepted = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string file = safetensors_of(random_tensors(random));
    constexpr std::string_view kLetters = "0123456789-.e,[]{}\" ";
    file[random() % file.rfind("]}}")] = kLetters[random() % kLetters.size()];
    const Result<Tensors> tensors = parse(file);
    if (!tensors) continue;
    ++accepted;
    for (const auto& [name, tensor] : *tensors) {
      const auto* begin = reinterpret_cast<const char*>(tensor.bytes.data());
      ASSERT_TRUE(begin >= file.data() && begin + tensor.bytes.size() <= file.data() + file.size());
    }
  }
  EXPECT_GT(accepted, 0);
}

TEST(Safetensors, TakesTensorsInAnyOrderAndAPaddedHeader) {
  const std::string file = safetensors_with_header(R"({"a": {"dtype": "F16", "shape": [1], "data_offsets": [4, 6]},
                                                       "b": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]}}   )",
                                                   6);
  const Tensors tensors = must(parse(file));
  EXPECT_EQ(tensors.at("a").bytes.front(), std::byte{4});
  EXPECT_EQ(tensors.at("a").type, DType::f16);
  EXPECT_EQ(tensors.at("b").type, DType::f32);
}

TEST(Safetensors, RefusesBadEntries) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("shape": [2, 0], "data_offsets": [0, 0])", "tensor w: its shape [2,0] has a zero dimension"},
      {R"("shape": [4294967296, 4294967296], "data_offsets": [0, 0])", "too large for any file"},
      {R"("shape": [4611686018427387906], "data_offsets": [0, 8])", "too large for any file"},  // wraps to 8 bytes
      {R"("shape": [2], "data_offsets": [18446744073709551612, 4])", "do not span the 8 bytes"},
      {R"("shape": [1099511627776], "data_offsets": [0, 4398046511104])", "4,398,046,511,096 bytes short"},
      {R"("shape": [3], "data_offsets": [0, 8])", "do not span the 12 bytes"},
      {R"("shape": [2], "data_offsets": [])", "do not span"},
      {R"("shape": [-2], "data_offsets": [0, 8])", "its shape is not a list"},
      {R"("shape": [2])", "its data_offsets is not a list"},
      {R"("shape": [1], "data_offsets": [4, 8])", "starts at byte 4, but the data before it ends at 0"},
      {R"("shape": [1], "data_offsets": [0, 4])", "4 bytes longer than"},
      {R"("shape": [2], "data_offsets": [0, 8]}, "x": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8])",
       "tensor x starts at byte 4"},
  };
  for (const auto& [members, words] : cases) {
    EXPECT_TRUE(refused(parse_entry(R"({"dtype": "F32", )" + members + "}"), ErrorKind::bad_input, words)) << members;
  }
  EXPECT_TRUE(refused(parse_entry("7"), ErrorKind::bad_input, "has no dtype"));
  EXPECT_TRUE(refused(parse_entry(R"({"dtype": "F4"})"), ErrorKind::unsupported, R"(its dtype is "F4")"));
}

TEST(Safetensors, RefusesOtherKindsOfFile) {
  EXPECT_TRUE(refused(parse("<!doctype html>"), ErrorKind::bad_input, "file is not a safetensors file"));
  EXPECT_TRUE(refused(parse(safetensors_with_header("[]", 0)), ErrorKind::bad_input, "not a JSON object"));
  EXPECT_TRUE(refused(parse(safetensors_with_header("{", 0)), ErrorKind::bad_input, "not valid JSON"));
}

}  // namespace
}  // namespace lanefold
