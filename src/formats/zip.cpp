#include "formats/zip.h"

#include <algorithm>
#include <initializer_list>

#include "formats/byte_cursor.h"

namespace paceline {
namespace {

constexpr std::string_view kEndMark = "PK\5\6";
constexpr std::string_view kWideEndLocatorMark = "PK\6\7";
constexpr std::string_view kEntryMark = "PK\1\2";
constexpr std::size_t kWideEndLocatorBytes = 20;
/// A 32-bit field with this value is given again in 64 bits, elsewhere.
constexpr std::uint64_t kSeeWideField = 0xffff'ffff;
constexpr std::uint16_t kWideFieldsTag = 1;

std::uint64_t directory_offset(std::string_view archive, const std::string& name) {
  constexpr std::size_t kEndBytes = 22;
  constexpr std::size_t kLongestEnd = kEndBytes + 0xffff;
  const std::size_t tail = archive.size() - std::min(archive.size(), kLongestEnd);
  const std::size_t found = archive.substr(tail).rfind(kEndMark);
  if (found == std::string_view::npos || tail + found + kEndBytes > archive.size()) {
    fail(ErrorKind::bad_model, "{} is cut short, or is not a zip archive as PyTorch 1.6+ writes",
         name);
  }
  const std::size_t end = tail + found;
  const auto offset = ByteCursor(archive, name).skip(end + 16).read<std::uint32_t>();
  const std::string_view locator = archive.substr(end - std::min(end, kWideEndLocatorBytes));
  if (!locator.starts_with(kWideEndLocatorMark)) return offset;
  const auto wide_end = ByteCursor(locator, name).skip(8).read<std::uint64_t>();
  return ByteCursor(archive, name).skip(wide_end).skip(48).read<std::uint64_t>();
}

void widen_fields(ByteCursor extras, std::initializer_list<std::uint64_t*> fields) {
  while (!extras.rest().empty()) {
    const auto tag = extras.read<std::uint16_t>();
    const auto size = extras.read<std::uint16_t>();
    if (tag != kWideFieldsTag) {
      extras.skip(size);
      continue;
    }
    for (std::uint64_t* field : fields) {
      if (*field == kSeeWideField) *field = extras.read<std::uint64_t>();
    }
    return;
  }
}

}  // namespace

std::map<std::string_view, std::string_view> read_zip(std::string_view archive,
                                                      const std::string& name) {
  std::map<std::string_view, std::string_view> members;
  ByteCursor directory(archive, name);
  directory.skip(directory_offset(archive, name));
  while (directory.rest().starts_with(kEntryMark)) {
    if (directory.skip(10).read<std::uint16_t>() != 0)
      fail(ErrorKind::bad_model, "{} is compressed, which PyTorch's own files are not", name);
    std::uint64_t stored_size = directory.skip(8).read<std::uint32_t>();
    std::uint64_t size = directory.read<std::uint32_t>();
    const auto name_size = directory.read<std::uint16_t>();
    const auto extras_size = directory.read<std::uint16_t>();
    const auto comment_size = directory.read<std::uint16_t>();
    std::uint64_t offset = directory.skip(8).read<std::uint32_t>();
    const std::string_view member = directory.take(name_size);
    widen_fields({directory.take(extras_size), name}, {&size, &stored_size, &offset});
    directory.skip(comment_size);

    // The member's own header repeats the name, and has extras of another length.
    ByteCursor header(archive, name);
    const auto repeated_name_size = header.skip(offset).skip(26).read<std::uint16_t>();
    const auto padding = header.read<std::uint16_t>();
    members[member] = header.skip(repeated_name_size + padding).take(size);
  }
  return members;
}

}  // namespace paceline
