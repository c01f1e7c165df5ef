#include "formats/safetensors.h"

#include <cstring>
#include <limits>
#include <string_view>
#include <vector>

#include "formats/json_fields.h"
#include "support/error.h"

namespace paceline {
namespace {

constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

[[noreturn]] void fail_cut_short(const std::string& name, std::uint64_t needed, std::size_t size) {
  fail(ErrorKind::bad_model, "{} is cut short: it needs at least {} bytes, and has {}", name,
       needed, size);
}

std::string_view header_of(std::span<const std::byte> bytes, const std::string& name) {
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (file.starts_with("version https://git-lfs")) {
    fail(ErrorKind::bad_model, "{} is a Git LFS pointer, not the weights: run `git lfs pull`",
         name);
  }
  if (file.size() < kLengthBytes) fail_cut_short(name, kLengthBytes, file.size());
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  if (length > kMaxHeaderBytes) {
    fail(ErrorKind::bad_model, "{} is not a safetensors file: it claims a header of {} bytes", name,
         length);
  }
  if (kLengthBytes + length > file.size()) fail_cut_short(name, kLengthBytes + length, file.size());
  return file.substr(kLengthBytes, length);
}

std::vector<std::int64_t> sizes_in(const JsonFields& entry, const char* key) {
  const Json* list = entry.find(key);
  if (list == nullptr || !list->is_array()) entry.refuse(key, "a list of sizes");
  std::vector<std::int64_t> sizes;
  for (const Json& item : *list) {
    const auto size = whole_number(item, 0, std::numeric_limits<std::int64_t>::max());
    if (!size) entry.refuse(key, "a list of sizes");
    sizes.push_back(*size);
  }
  return sizes;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : TensorFile(path) {
  const std::string_view header_text = header_of(bytes(), name());
  const std::size_t data_start = kLengthBytes + header_text.size();
  const Json header = parse_json(header_text, "the header of " + name());
  if (!header.is_object()) fail(ErrorKind::bad_model, "the header of {} is not an object", name());

  for (const auto& [tensor, description] : header.items()) {
    if (tensor == "__metadata__") continue;
    const JsonFields entry(description, fmt::format("{}: tensor {}", name(), excerpt(tensor)));
    const std::vector<std::int64_t> range = sizes_in(entry, "data_offsets");
    if (range.size() != 2 || range[0] > range[1])
      entry.refuse("data_offsets", "a start and an end");
    const std::uint64_t end = data_start + static_cast<std::uint64_t>(range[1]);
    if (end > bytes().size()) fail_cut_short(name(), end, bytes().size());

    const std::optional<std::string> dtype = entry.string("dtype");
    if (!dtype) entry.refuse("dtype", "a string");
    const auto content = bytes().subspan(data_start + range[0], range[1] - range[0]);
    if (!add(tensor, {*dtype, sizes_in(entry, "shape"), content}))
      entry.refuse("shape", fmt::format("that of {} bytes of {}", content.size(), *dtype));
  }
}

std::map<std::string, std::string> read_shard_index(const std::filesystem::path& path) {
  const Json index = read_json_file(path);
  const JsonFields fields(index, path);
  const Json* weight_map = fields.find("weight_map");
  if (weight_map == nullptr || !weight_map->is_object() || weight_map->empty()) {
    fields.refuse("weight_map", "an object that gives each tensor's file");
  }
  std::map<std::string, std::string> files;
  for (const auto& [tensor, file] : weight_map->items()) {
    if (!file.is_string() || !is_plain_name(file.get<std::string>())) {
      fail(ErrorKind::bad_model, "{}: a shard must be a plain file name, but is {}", path.native(),
           excerpt(file));
    }
    files[tensor] = file.get<std::string>();
  }
  return files;
}

}  // namespace paceline
