#include <cmath>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/sizes.h"
#include "support/results.h"
#include "support/scratch_folder.h"

namespace lanefold {
namespace {

TEST(Numbers, EveryFiniteF16HasItsDefinedValueAndRoundsToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const int exponent = bits >> 10;
    const int fraction = bits & 1023;
    const double value = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    ASSERT_EQ(from_f16(bits), value);
    ASSERT_EQ(to_f16(-from_f16(bits)), bits | 0x8000);
    ASSERT_EQ(to_f16((from_f16(bits) + from_f16(bits + 1)) / 2), bits + bits % 2);
  }
  EXPECT_TRUE(std::isinf(round_to(DType::f16, 65520)));
  EXPECT_TRUE(std::isnan(round_to(DType::f16, NAN)));
}

TEST(Numbers, Bf16RoundsToEven) {
  EXPECT_EQ(round_to(DType::bf16, 257), 256);
  EXPECT_EQ(round_to(DType::bf16, 259), 260);
}

TEST(Sizes, AreReadInEverySpelling) {
  for (const char* text : {"8G", "8GB", "8GiB", "8 gib", "8192m", "8589934592"}) {
    EXPECT_EQ(must(parse_size(text)), uint64_t{8} << 30) << text;
  }
  EXPECT_EQ(must(parse_size("8.5g")), uint64_t{17} << 29);
  for (const char* text : {"", "G", "-1G", "0", "8X", "8Gi", "nan", "99999999999T"}) {
    EXPECT_TRUE(refused(parse_size(text), ErrorKind::bad_input, "is not a size")) << text;
  }
}

TEST(Sizes, AreWrittenForPeople) {
  EXPECT_EQ(with_commas(4'976'008'672), "4,976,008,672");
  EXPECT_EQ(in_binary_units(103'079'215'104), "96.00 GiB");
}

TEST(Json, KeepsOrderAndTheLastOfARepeatedKey) {
  EXPECT_EQ(must(parse_json(R"({"z":1,"a":[{},[2.5]],"z":null})")).dump(), R"({"z":null,"a":[{},[2.5]]})");
}

TEST(Json, RefusesDeepNesting) {
  EXPECT_TRUE(refused(parse_json(std::string(100'000, '[')), ErrorKind::bad_input, "nested deeper"));
}

TEST(Files, LoseTheirByteOrderMarkAndNameTheirFaults) {
  const ScratchFolder folder;
  EXPECT_EQ(must(read_text_file(folder.write("a", "\xef\xbb\xbfhi\r\n"), 100)), "hi\r\n");
  EXPECT_TRUE(refused(read_text_file(folder.path() / "a", 3), ErrorKind::bad_input, "larger than"));
  EXPECT_TRUE(refused(MappedFile::open(folder.path() / "b"), ErrorKind::not_found, "/b"));
  EXPECT_TRUE(refused(read_json_file(folder.write("c", "{,")), ErrorKind::bad_input, "/c: not valid JSON"));
  const auto pointer = folder.write("d", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_TRUE(refused(read_json_file(pointer), ErrorKind::bad_input, "Git LFS"));
}

TEST(Log, SpellsOutControlCharacters) { EXPECT_EQ(printable("a\n\x1b[2Jé"), "a\\x0a\\x1b[2Jé"); }

}  // namespace
}  // namespace lanefold
