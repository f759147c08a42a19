#include "checkpoint/hub/listing.h"

#include <nlohmann/json.hpp>
#include <random>

#include "support/results.h"

namespace lanefold::hub {
namespace {

TEST(HubListing, TellsIdsFromOtherText) {
  for (const char* id : {"gpt2", "openai-community/gpt2", "Qwen/Qwen2.5-0.5B", "_a/b_"}) {
    EXPECT_TRUE(is_model_id(id)) << id;
  }
  for (const char* text :
       {"", "/a", "a/", "a/b/c", "../a", "a/..", "./a", "a--b/c", "a/b.git", "a/b c", "a/b?x", "é"}) {
    EXPECT_FALSE(is_model_id(text)) << text;
  }
  EXPECT_TRUE(is_model_id(std::string(96, 'a')));
  EXPECT_FALSE(is_model_id(std::string(97, 'a')));
}

TEST(HubListing, NoAcceptedNameLeavesItsFolderOrNeedsEscaping) {
  std::mt19937 random(1);
  constexpr std::string_view kLetters = "aaa_-...///%? \n";
  int accepted = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string name(random() % 9, ' ');
    for (char& letter : name) letter = kLetters[random() % kLetters.size()];
    if (!check_file({.name = name, .hash = std::string(kSha1Digits, 'a')})) continue;
    ++accepted;
    const std::string place = (std::filesystem::path("/snapshot") / name).lexically_normal();
    EXPECT_EQ(place, "/snapshot/" + name);
    EXPECT_EQ(name.find_first_of("%? \n"), std::string::npos) << name;
  }
  EXPECT_GT(accepted, 100);
}

TEST(HubListing, ALargeFileIsKnownByItsContentsAndNotByItsPointer) {
  Listing listing;
  must(parse_tree_page(must(parse_json(R"([{"type": "directory", "path": "onnx"},
      {"type": "file", "path": "small", "size": 3, "oid": "aa"},
      {"type": "file", "path": "large", "size": 134, "oid": "bb", "lfs": {"size": 5000000000, "oid": "cc"}}])")),
                       listing));
  ASSERT_EQ(listing.size(), 2);
  EXPECT_EQ(listing["small"].hash, "aa");
  EXPECT_EQ(listing["large"].hash, "cc");
  EXPECT_EQ(listing["large"].size, 5000000000);
}

TEST(HubListing, RefusesMalformedAnswers) {
  Listing listing;
  const auto json = [](std::string_view text) { return must(parse_json(text)); };
  EXPECT_TRUE(refused(parse_commit(json(R"({"sha": "../x"})")), ErrorKind::bad_input, "not a commit"));
  EXPECT_TRUE(refused(parse_commit(json("[]")), ErrorKind::bad_input, "not a commit"));
  EXPECT_TRUE(refused(parse_tree_page(json("{}"), listing), ErrorKind::bad_input, "not an array"));
  EXPECT_TRUE(refused(parse_tree_page(json(R"([{"type": "file", "path": "a", "size": -1}])"), listing),
                      ErrorKind::bad_input, "no size"));
  EXPECT_TRUE(refused(parse_shard_names(json(R"({"weight_map": []})")), ErrorKind::bad_input, "no weight_map"));
  EXPECT_TRUE(refused(parse_shard_names(json(R"({"weight_map": {"w": 1}})")), ErrorKind::bad_input, "plain name"));
  EXPECT_TRUE(refused(check_file({.name = "a", .hash = "../../x"}), ErrorKind::bad_input, "hash of a"));
}

}  // namespace
}  // namespace lanefold::hub
