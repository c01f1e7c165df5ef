#include "formats/checkpoint.h"

#include <cstdint>
#include <random>
#include <vector>

#include "formats/model_folder.h"

namespace paceline {
namespace {

std::string safetensors(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

/// A file whose one tensor is a single bf16.
std::string file_of(const std::string& tensor, const std::string& bits) {
  return safetensors("{\"" + tensor + R"(":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]}})",
                     bits);
}

std::string file_of_every_type() {
  return safetensors(R"({"__metadata__":{"format":"pt"},
      "a":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]},
      "b":{"dtype":"F16","shape":[2],"data_offsets":[4,8]},
      "c":{"dtype":"BF16","shape":[],"data_offsets":[8,10]},
      "d":{"dtype":"I8","shape":[1],"data_offsets":[10,11]}} )",
                     std::string("\0\0\x40\x40\0\x3c\0\xc0\x80\x3f\x01", 11));
}

std::vector<float> values_of(const Checkpoint& checkpoint, const std::string& name) {
  const std::optional<TensorView> tensor = checkpoint.find(name);
  if (!tensor) return {};
  std::size_t count = 1;
  for (const std::int64_t side : tensor->shape) count *= side;
  std::vector<float> values(count);
  if (count > 0) read_floats(*tensor, 0, count, values.data());
  return values;
}

class CheckpointTest : public ::testing::Test {
 protected:
  std::string refusal() const {
    return bad_model_message([&] { open_safetensors(folder.path()); });
  }

  void write_index(const std::string& weight_map) const {
    folder.write("model.safetensors.index.json", "{\"weight_map\":" + weight_map + "}");
  }

  ScratchFolder folder;
};

TEST_F(CheckpointTest, ReadsEachTypeAndRefusesAnotherOnlyWhenWanted) {
  folder.write("model.safetensors", file_of_every_type());
  const auto checkpoint = open_safetensors(folder.path());
  EXPECT_THAT(checkpoint->find("a")->shape, ElementsAre(1, 1));
  EXPECT_THAT(values_of(*checkpoint, "a"), ElementsAre(3));
  EXPECT_THAT(values_of(*checkpoint, "b"), ElementsAre(1, -2));
  EXPECT_THAT(values_of(*checkpoint, "c"), ElementsAre(1));
  EXPECT_FALSE(checkpoint->find("e"));
  EXPECT_THAT(bad_model_message([&] { checkpoint->find("d"); }), HasSubstr("I8"));
}

TEST_F(CheckpointTest, NamesAFileCutAtAnyByte) {
  const std::string whole = file_of_every_type();
  for (std::size_t size = 0; size < whole.size(); ++size) {
    folder.write("model.safetensors", whole.substr(0, size));
    ASSERT_THAT(refusal(), HasSubstr("model.safetensors is cut short")) << size;
  }
}

TEST_F(CheckpointTest, RefusesAnEntryThatDoesNotAddUp) {
  for (const std::string entry : {
           R"({"dtype":"F32","shape":[3],"data_offsets":[0,8]})",
           R"({"dtype":"F32","shape":[1],"data_offsets":[8,4]})",
           R"({"dtype":"F32","shape":[1],"data_offsets":[-4,0]})",
           R"({"dtype":"F32","shape":[1],"data_offsets":[18446744073709551612,0]})",
           R"({"dtype":"F32","shape":[1],"data_offsets":[0]})",
           R"({"dtype":"F32","shape":[-1,-2],"data_offsets":[0,8]})",
           R"({"dtype":"F32","shape":[4294967296,1073741824],"data_offsets":[0,0]})",
           R"({"dtype":"F32","shape":2,"data_offsets":[0,8]})",
           R"({"shape":[2],"data_offsets":[0,8]})",
           R"(7)",
       }) {
    folder.write("model.safetensors", safetensors("{\"odd\":" + entry + "}", "12345678"));
    EXPECT_THAT(refusal(), AllOf(HasSubstr("model.safetensors"), HasSubstr("odd"))) << entry;
  }
}

TEST_F(CheckpointTest, SurvivesRandomDamageToTheHeader) {
  std::mt19937 random(1);
  int opened = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string file = file_of_every_type();
    file[random() % file.size()] = "0123456789-,[]\"\xff"[random() % 16];
    folder.write("model.safetensors", file);
    try {
      const auto checkpoint = open_safetensors(folder.path());
      for (const char* name : {"a", "b", "c"}) ASSERT_LT(values_of(*checkpoint, name).size(), 6U);
      ++opened;
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), HasSubstr("model.safetensors"));
    }
  }
  EXPECT_GT(opened, 0);
}

TEST_F(CheckpointTest, SaysWhatIsThereInsteadOfWeights) {
  folder.write("pytorch_model.bin", "");
  EXPECT_THAT(refusal(), HasSubstr("must be in safetensors"));
  folder.write("model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(refusal(), HasSubstr("git lfs pull"));
  folder.write("model.safetensors", "<!DOCTYPE html>");
  EXPECT_THAT(refusal(), HasSubstr("not a safetensors file"));
}

TEST_F(CheckpointTest, ReadsOnlyWhatTheIndexLists) {
  write_index(R"({"a": "one", "b": "two", "c": "two"})");
  folder.write("one", file_of("a", "\x80\x3f"));
  folder.write("two", file_of("b", "\x40\x40"));
  folder.write("model.safetensors", file_of("d", "\x80\x3f"));
  folder.write("consolidated.safetensors", "damaged");
  const auto checkpoint = open_safetensors(folder.path());
  EXPECT_THAT(values_of(*checkpoint, "a"), ElementsAre(1));
  EXPECT_THAT(values_of(*checkpoint, "b"), ElementsAre(3));
  EXPECT_FALSE(checkpoint->find("d"));
  EXPECT_THAT(bad_model_message([&] { checkpoint->find("c"); }), HasSubstr("two lacks"));

  std::filesystem::remove(folder.path() / "two");
  EXPECT_THAT(refusal(), HasSubstr("/two: No such file"));
}

TEST_F(CheckpointTest, RefusesAnIndexThatLeavesTheFolderOrListsNothing) {
  for (const char* weight_map : {R"({"a": "../x"})", R"({"a": "/x"})", R"({"a": 1})", "{}", "[]"}) {
    write_index(weight_map);
    EXPECT_THAT(refusal(), HasSubstr("index.json")) << weight_map;
  }
}

}  // namespace
}  // namespace paceline
