#include "checkpoint/folder.h"

#include "checkpoint/safetensors_writer.h"
#include "support/results.h"
#include "support/scratch_folder.h"

namespace lanefold {
namespace {

class Shards : public testing::Test {
 protected:
  Shards() {
    folder_.write("one.safetensors", first_);
    folder_.write("two.safetensors", second_);
    write_index("two.safetensors");
  }

  void write_index(std::string_view second_name) const {
    folder_.write("model.safetensors.index.json",
                  formatted(R"({{"weight_map": {{"a": "one.safetensors", "b": "{}"}}}})", second_name));
  }
  Result<Tensors> map() const { return map_tensors(folder_.path()); }

  ScratchFolder folder_;
  std::string first_ = safetensors_of({{"a", {{2, 3}}}});
  std::string second_ = safetensors_of({{"b", {{50}}}});
};

TEST_F(Shards, AreJoinedAndStayMapped) {
  const Tensor tensor = must(map()).at("b");
  EXPECT_EQ(tensor.bytes.back(), std::byte{199});
  EXPECT_EQ(must(map()).size(), 2U);
}

TEST_F(Shards, AnAbsentOneIsNamed) {
  std::filesystem::remove(folder_.path() / "two.safetensors");
  EXPECT_TRUE(refused(map(), ErrorKind::not_found, "two.safetensors is missing"));
}

TEST_F(Shards, ACutOneIsRefused) {
  folder_.write("two.safetensors", second_.substr(0, second_.size() - 100));
  EXPECT_TRUE(refused(map(), ErrorKind::bad_input,
                      formatted("two.safetensors is 100 bytes short of the {} that its header", second_.size())));
}

TEST_F(Shards, AGitLfsPointerIsRefused) {
  folder_.write("two.safetensors", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 300\n");
  EXPECT_TRUE(refused(map(), ErrorKind::bad_input, "two.safetensors is a Git LFS pointer"));
}

TEST_F(Shards, ANameOutsideTheFolderIsRefused) {
  const std::string roundabout = "../" + folder_.path().filename().string() + "/two.safetensors";  // which exists
  for (const std::string& name :
       {std::string("../outside.safetensors"), roundabout, std::string(".."),
        (folder_.path() / "two.safetensors").string(), std::string(R"(two.safetensors\u0000)")}) {
    write_index(name);
    EXPECT_TRUE(refused(map(), ErrorKind::bad_input, formatted(R"(names the shard "{}")", name)));
  }
}

TEST_F(Shards, TheHubCachesLinksLoad) {
  const std::filesystem::path snapshot = folder_.path() / "snapshots/commit";
  std::filesystem::create_directories(snapshot);
  for (const std::string name : {"one.safetensors", "two.safetensors", "model.safetensors.index.json"}) {
    std::filesystem::create_symlink("../../" + name, snapshot / name);
  }
  EXPECT_EQ(must(map_tensors(snapshot)).size(), 2U);
}

TEST_F(Shards, MustAgreeWithTheIndex) {
  folder_.write("two.safetensors", safetensors_of({{"c", {{1}}}}));
  EXPECT_TRUE(refused(map(), ErrorKind::bad_input, "two.safetensors lacks b"));
  folder_.write("two.safetensors", safetensors_of({{"a", {{1}}}, {"b", {{1}}}}));
  EXPECT_TRUE(refused(map(), ErrorKind::bad_input, "holds a, which another shard holds too"));
  folder_.write("model.safetensors.index.json", "[]");
  EXPECT_TRUE(refused(map(), ErrorKind::bad_input, "has no weight_map"));
  std::filesystem::remove(folder_.path() / "model.safetensors.index.json");
  EXPECT_TRUE(refused(map(), ErrorKind::not_found, "has safetensors files, but neither"));
}

TEST(Folder, SaysWhatItHoldsInsteadOfSafetensors) {
  const ScratchFolder folder;
  EXPECT_TRUE(refused(read_model_config(folder.path() / "absent"), ErrorKind::not_found, "there is no folder"));
  EXPECT_TRUE(refused(read_model_config(folder.path()), ErrorKind::not_found, "has no config.json"));
  EXPECT_TRUE(refused(map_tensors(folder.path()), ErrorKind::not_found, "has neither model.safetensors nor"));

  const auto pickle = folder.write("pytorch_model.bin", "PK");
  EXPECT_TRUE(refused(map_tensors(folder.path()), ErrorKind::unsupported, "only as PyTorch pickles"));
  EXPECT_TRUE(refused(read_model_config(pickle), ErrorKind::bad_input, "give the model's folder"));
}

}  // namespace
}  // namespace lanefold
