#include "support/files.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "error_message.h"
#include "scratch_folder.h"
#include "support/mapped_file.h"

namespace paceline {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(ReadFile, KeepsEveryByte) {
  const ScratchFolder folder;
  const std::string content = std::string(40000, '\0') + "\r\n\xff";
  EXPECT_EQ(read_file(folder.write("a", content)), content);
}

TEST(ReadFile, NamesTheFileAndTheCause) {
  const ScratchFolder folder;
  EXPECT_THAT(error_message(ErrorKind::io, [&] { read_file(folder.path() / "no", ErrorKind::io); }),
              AllOf(HasSubstr("/no"), HasSubstr("No such file")));
  EXPECT_THAT(error_message(ErrorKind::bad_model, [&] { read_file(folder.path()); }),
              HasSubstr("Is a directory"));
}

TEST(MappedFile, KeepsItsBytesInPlaceWhenMoved) {
  const ScratchFolder folder;
  MappedFile file(folder.write("a", "xyz"));
  const std::byte* before = file.bytes().data();
  const MappedFile moved(std::move(file));
  EXPECT_EQ(moved.bytes().data(), before);
  EXPECT_EQ(moved.bytes().back(), std::byte{'z'});
  EXPECT_TRUE(MappedFile(folder.write("empty", "")).bytes().empty());
}

TEST(MappedFile, SaysThatItsFileWasCutAndDoesNotFault) {
  constexpr std::size_t kSize = 300'000;
  const ScratchFolder folder;
  const MappedFile other(folder.write("b", "xyz"));
  for (const std::size_t left : {std::size_t{0}, kSize / 2, kSize - 1}) {
    const auto path = folder.write("a", std::string(kSize, 'x'));
    const MappedFile file(path);
    file.require_intact();
    std::filesystem::resize_file(path, left);
    EXPECT_EQ(file.bytes().back(), std::byte{0});
    // A copy over it that has caught up again does not hide the zeros.
    if (left == 0) std::filesystem::resize_file(path, kSize);
    EXPECT_THAT(error_message(ErrorKind::bad_model, [&] { file.require_intact(); }),
                HasSubstr("/a was cut short"));
  }
  other.require_intact();
}

TEST(MappedFile, RefusesAPipeWithoutWaiting) {
  const ScratchFolder folder;
  const auto pipe = folder.path() / "pipe";
  ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_THAT(error_message(ErrorKind::bad_model, [&] { const MappedFile file(pipe); }),
              HasSubstr("not a regular file"));
}

TEST(PlainName, StaysInsideItsFolder) {
  EXPECT_TRUE(is_plain_name("model-00001-of-00002.safetensors"));
  for (const char* name : {"", ".", "..", "../a", "a/b", "/a", "a b", "a?b", "a\n", "a%2Fb"}) {
    EXPECT_FALSE(is_plain_name(name)) << name;
  }
}

}  // namespace
}  // namespace paceline
