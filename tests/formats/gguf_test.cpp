#include <cstdint>
#include <random>
#include <vector>

#include "formats/gguf/parts.h"
#include "formats/model_folder.h"

namespace paceline {
namespace {

constexpr std::uint64_t kHuge = std::uint64_t{1} << 63;
constexpr std::uint32_t kU32 = 4, kText = 8, kList = 9;
constexpr std::uint32_t kF32 = 0, kQ8 = 8, kIq1S = 19;

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string counted(const std::string& text) { return raw<std::uint64_t>(text.size()) + text; }

std::string number_entry(const std::string& key, std::uint32_t value) {
  return counted(key) + raw(kU32) + raw(value);
}

std::string list_entry(const std::string& key, std::uint32_t type, std::uint64_t count,
                       const std::string& items = "") {
  return counted(key) + raw(kList) + raw(type) + raw(count) + items;
}

std::string tensor_entry(const std::string& name, const std::vector<std::uint64_t>& sides,
                         std::uint32_t type, std::uint64_t offset) {
  std::string entry = counted(name) + raw<std::uint32_t>(sides.size());
  for (const std::uint64_t side : sides) entry += raw(side);
  return entry + raw(type) + raw(offset);
}

std::string gguf_of(const std::vector<std::string>& keys, const std::vector<std::string>& tensors,
                    std::size_t data_bytes = 128) {
  std::string file = "GGUF" + raw<std::uint32_t>(3) + raw<std::uint64_t>(tensors.size()) +
                     raw<std::uint64_t>(keys.size());
  for (const std::string& entry : keys) file += entry;
  for (const std::string& entry : tensors) file += entry;
  file.resize((file.size() + 31) / 32 * 32 + data_bytes);
  return file;
}

/// Its last tensor ends 30 bytes before the file does.
std::string sound_gguf() {
  return gguf_of({number_entry("n", 7), list_entry("words", kText, 2, counted("a") + counted(""))},
                 {tensor_entry("a", {8, 2}, kF32, 0), tensor_entry("b", {32}, kQ8, 64)});
}

class GgufTest : public ::testing::Test {
 protected:
  gguf::File open(const std::string& bytes) const {
    return gguf::File(folder.write("model.gguf", bytes));
  }
  std::string refusal(const std::string& bytes) const {
    return bad_model_message([&] { open(bytes); });
  }

  ScratchFolder folder;
};

TEST_F(GgufTest, ReadsKeysAndShapes) {
  const gguf::File file = open(sound_gguf());
  EXPECT_EQ(file.integer("n", 0, 7), 7);
  EXPECT_EQ(file.integer("absent", 0, 7), std::nullopt);
  EXPECT_THAT(file.strings("words"), ElementsAre("a", ""));
  EXPECT_THAT(file.view_of("a").shape, ElementsAre(2, 8));
  EXPECT_EQ(file.view_of("b").data - file.view_of("a").data, 64);
  EXPECT_THAT(bad_model_message([&] { file.integer("n", 0, 6); }),
              HasSubstr("model.gguf: n must be a number from 0 to 6, but is 7"));
  EXPECT_THAT(bad_model_message([&] { file.string("words"); }), HasSubstr("a list of 2 strings"));
}

TEST_F(GgufTest, AFileCutAnywhereIsNamed) {
  const std::string whole = sound_gguf();
  for (std::size_t size = 0; size < whole.size(); ++size) {
    if (size == whole.size() - 30) continue;  // As a writer that does not pad would leave it.
    EXPECT_THAT(refusal(whole.substr(0, size)), HasSubstr("model.gguf is cut short")) << size;
  }
  EXPECT_EQ(open(whole.substr(0, whole.size() - 30)).tensors().size(), 2U);
}

TEST_F(GgufTest, SizesThatOverflowOrPointOutsideAreRefused) {
  const auto of_tensor = [](const std::vector<std::uint64_t>& sides, std::uint64_t offset = 0,
                            std::uint32_t type = kF32) {
    return gguf_of({}, {tensor_entry("a", sides, type, offset)});
  };
  const std::string tensor = tensor_entry("a", {8}, kF32, 0);
  const std::pair<std::string, const char*> cases[] = {
      {"GGUF" + raw<std::uint32_t>(3) + raw(kHuge) + raw(kHuge), "tensors, and the limit"},
      {"GGUF" + raw<std::uint32_t>(3) + raw<std::uint64_t>(0) + raw(kHuge), "keys, and the limit"},
      {"GGUF" + raw<std::uint32_t>(1), "version 1"},
      {"GGUF" + raw<std::uint32_t>(3 << 24), "big-endian"},
      {"<html>", "not a GGUF"},
      {"version https://git-lfs.github.com/spec/v1", "git lfs pull"},
      {gguf_of({raw(~std::uint64_t{0})}, {}), "cut short or damaged"},
      {gguf_of({list_entry("k", kU32, kHuge / 2)}, {}), "items in k"},
      {gguf_of({list_entry("k", kText, 4'000'000)}, {}), "cut short"},
      {gguf_of({list_entry("k\n\xFF", kList, 1)}, {}), R"(k\x0A\xFF must hold numbers or strings)"},
      {gguf_of({list_entry("k", 13, 1)}, {}), "the type 13"},
      {gguf_of({number_entry("k", 1), number_entry("k", 1)}, {}), "key k twice"},
      {gguf_of({number_entry("general.alignment", 0)}, {tensor}), "general.alignment"},
      {gguf_of({}, {tensor, tensor}), "tensor a twice"},
      {gguf_of({}, {tensor, tensor_entry("b", {8}, kF32, 16)}), "overlaps"},
      {of_tensor({}), "1 to 4 sides"},
      {of_tensor({1, 1, 1, 1, 1}), "1 to 4 sides"},
      {of_tensor({0}), "elements"},
      {of_tensor({kHuge, 2}), "elements"},
      {of_tensor({1 << 16, 1 << 16, 1 << 16, 1 << 16}), "elements"},
      {of_tensor({1 << 20, 1 << 20}), "cut short"},
      {of_tensor({8}, 128), "cut short"},
      {of_tensor({8}, ~std::uint64_t{31}), "cut short"},
      {of_tensor({16, 2}, 0, kQ8), "Q8_0 needs a multiple of 32"},
  };
  for (const auto& [bytes, words] : cases) {
    EXPECT_THAT(refusal(bytes), AllOf(HasSubstr("model.gguf"), HasSubstr(words)));
  }
}

TEST_F(GgufTest, AnUnknownTypeIsRefusedByNameOnceWeightsAreWanted) {
  for (const auto& [type, name] : {std::pair{kIq1S, "type IQ1_S"}, {999, "type number 999"}}) {
    const auto path = folder.write("model.gguf", gguf_of({}, {tensor_entry("a", {256}, type, 0)}));
    EXPECT_EQ(gguf::File(path).tensors().size(), 1U);
    EXPECT_THAT(bad_model_message([&] { gguf::Parts{path}; }),
                AllOf(HasSubstr(name), HasSubstr("Q4_K, Q5_K")));
  }
}

TEST_F(GgufTest, DamageGivesAnErrorOrTensorsInsideTheFile) {
  std::mt19937 random(1);
  int opened = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string bytes = sound_gguf();
    bytes[random() % (bytes.size() - 128)] ^= static_cast<char>(1 << random() % 8);
    try {
      const gguf::File file = open(bytes);
      ++opened;
      for (const auto& [name, tensor] : file.tensors()) {
        if (!tensor.view) continue;
        std::size_t elements = 1;
        for (const std::int64_t side : tensor.view->shape) elements *= side;
        // A name lies in the mapping, at least 32 bytes from its start.
        const auto* const end = tensor.view->data + stored_bytes(tensor.view->type, elements);
        EXPECT_LE(reinterpret_cast<const char*>(end) - name.data() + 32, std::ssize(bytes));
      }
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("model.gguf"));
    }
  }
  EXPECT_GT(opened, 50);
}

TEST(GgufParts, AreKnownFromAnyOfTheirNames) {
  EXPECT_THAT(gguf::part_names("d/a-00002-of-00002.gguf"),
              ElementsAre("d/a-00001-of-00002.gguf", "d/a-00002-of-00002.gguf"));
  for (const char* name : {"", "a.gguf", "a-00003-of-00002.gguf", "a-long-name-of-00002.gguf"}) {
    EXPECT_THAT(gguf::part_names(name), ElementsAre(name));
  }
}

}  // namespace
}  // namespace paceline
