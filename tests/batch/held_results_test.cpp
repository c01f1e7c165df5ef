#include "batch/held_results.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <memory>

#include "scratch_folder.h"

namespace paceline::batch {
namespace {

class Held : public testing::Test {
 protected:
  std::unique_ptr<HeldResults> reloaded(bool keeps_failed = true) const {
    auto later = std::make_unique<HeldResults>(path, output);
    later->load(keeps_failed);
    return later;
  }

  ScratchFolder folder;
  std::string path = folder.path() / "out.held";
  OutputStream output{folder.path() / "out"};
};

TEST_F(Held, AFileCutAnywhereGivesItsWholeResultsAndTakesMore) {
  HeldResults first(path, output);
  first.add({3, 30, false, "c,\"\né\"\n"});
  const std::uintmax_t one_line = std::filesystem::file_size(path);
  first.add({2, 20, true, "b\n"});
  const std::string whole = read_file(path);
  EXPECT_EQ(reloaded(/*keeps_failed=*/false)->count(), 1);

  for (std::size_t size = 0; size <= whole.size(); ++size) {
    folder.write("out.held", whole.substr(0, size));
    reloaded()->add({5, 50, false, "e\n"});
    const auto held = reloaded();
    ASSERT_EQ(held->count(), 1 + (size >= one_line) + (size == whole.size()));
    EXPECT_EQ(held->find(5)->text, "e\n");
    if (size >= one_line) {
      EXPECT_THAT(*held->find(3), testing::FieldsAre(3, 30, false, "c,\"\né\"\n"));
    }
  }
}

TEST_F(Held, TheFileStaysSmallWhileSomeResultAlwaysWaitsAndThenGoes) {
  const auto text = [](int number) { return std::string(100'000, 'a' + number % 26); };
  HeldResults held(path, output);
  for (int number = 1; number <= 100; ++number) {
    held.add({number, 0, false, text(number)});
    held.release(number - 2);
    ASSERT_LT(std::filesystem::file_size(path), 5'000'000);
    if (number > 1) {
      ASSERT_EQ(held.find(number - 1)->text, text(number - 1));
    }
  }
  EXPECT_EQ(reloaded()->find(100)->text, text(100));
  held.release(100);
  EXPECT_FALSE(std::filesystem::exists(path));
}

}  // namespace
}  // namespace paceline::batch
