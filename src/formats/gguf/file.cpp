#include "formats/gguf/file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/numbers.h"
#include "support/error.h"

namespace paceline::gguf {
namespace {

constexpr std::uint64_t kMaxEntries = 1 << 16;  // Of keys, and of tensors.
constexpr std::uint64_t kMaxListItems = 1 << 22;
constexpr std::uint64_t kMaxValueBytes = 1 << 30;
constexpr std::uint32_t kMaxDimensions = 4;
constexpr std::uint64_t kMaxElements = std::uint64_t{1} << 48;
constexpr int kMaxAlignment = 1 << 20;

enum ValueType : std::uint32_t { u8, i8, u16, i16, u32, i32, f32, flag, text, list, u64, i64, f64 };
constexpr std::array<std::uint64_t, 13> kValueBytes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

/// By the number that stands for the type in a file.
constexpr std::array<std::string_view, 41> kTypeNames = {
    "F32",     "F16",   "Q4_0",   "Q4_1",  "",      "",       "Q5_0", "Q5_1",    "Q8_0",
    "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
    "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",   "I16",     "I32",
    "I64",     "F64",   "IQ1_M",  "BF16",  "",      "",       "",     "TQ1_0",   "TQ2_0",
    "",        "",      "",       "MXFP4", "NVFP4"};

std::string type_name(std::uint32_t id) {
  const bool named = id < kTypeNames.size() && !kTypeNames[id].empty();
  return named ? std::string(kTypeNames[id]) : fmt::format("number {}", id);
}

std::optional<ElementType> element_type(std::uint32_t id) {
  const auto* format = std::ranges::find(kElementFormats, type_name(id), &ElementFormat::name);
  if (format == std::end(kElementFormats)) return std::nullopt;
  return static_cast<ElementType>(format - kElementFormats);
}

template <class T>
T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

double number_at(std::uint32_t type, const char* bytes) {
  switch (type) {
    case i8:
      return load<std::int8_t>(bytes);
    case u16:
      return load<std::uint16_t>(bytes);
    case i16:
      return load<std::int16_t>(bytes);
    case u32:
      return load<std::uint32_t>(bytes);
    case i32:
      return load<std::int32_t>(bytes);
    case f32:
      return load<float>(bytes);
    case u64:
      return static_cast<double>(load<std::uint64_t>(bytes));
    case i64:
      return static_cast<double>(load<std::int64_t>(bytes));
    case f64:
      return load<double>(bytes);
    default:
      return load<std::uint8_t>(bytes);
  }
}

struct CutShort : Error {
  using Error::Error;
};

void check_signature(std::string_view bytes, const std::string& name) {
  if (bytes.starts_with("version https://git-lfs")) {
    fail(ErrorKind::bad_model, "{} is a Git LFS pointer, not the model: run `git lfs pull`", name);
  }
  if (!std::string_view("GGUF").starts_with(bytes.substr(0, 4))) {
    fail(ErrorKind::bad_model,
         "{} is not a GGUF file; give one, or a folder with config.json and safetensors", name);
  }
}

}  // namespace

/// Reads on through a file, and never past its end.
class File::Cursor {
 public:
  Cursor(std::string_view bytes, const std::string& name) : bytes_(bytes), name_(name) {}

  std::uint64_t position() const { return position_; }
  std::string_view since(std::uint64_t start) const {
    return bytes_.substr(start, position_ - start);
  }

  std::string_view take(std::uint64_t size) {
    if (size > bytes_.size() - position_) {
      throw CutShort(
          ErrorKind::bad_model,
          fmt::format(
              "{} is cut short or damaged: it calls for {} bytes at offset {}, and has {} in all",
              name_, size, position_, bytes_.size()));
    }
    position_ += size;
    return since(position_ - size);
  }

  template <class T>
  T take() {
    return load<T>(take(sizeof(T)).data());
  }

  std::string_view take_string() { return take(take<std::uint64_t>()); }

  std::uint64_t take_count(std::string_view what, std::uint64_t most) {
    const auto count = take<std::uint64_t>();
    if (count > most) {
      fail(ErrorKind::bad_model, "{} claims {} {}, and the limit is {}", name_, count, what, most);
    }
    return count;
  }

  std::vector<std::int64_t> take_shape(std::string_view tensor) {
    const auto dimensions = take<std::uint32_t>();
    std::vector<std::int64_t> shape;
    for (std::uint64_t elements = 1; shape.size() < std::min(dimensions, kMaxDimensions);) {
      const auto side = take<std::uint64_t>();
      if (side == 0 || side > kMaxElements / elements) break;
      elements *= side;
      shape.insert(shape.begin(), static_cast<std::int64_t>(side));
    }
    if (shape.empty() || shape.size() != dimensions) {
      fail(ErrorKind::bad_model, "{}: tensor {} must have 1 to {} sides and 1 to 2^48 elements",
           name_, printable(tensor), kMaxDimensions);
    }
    return shape;
  }

 private:
  std::string_view bytes_;
  const std::string& name_;
  std::uint64_t position_ = 0;
};

bool is_model_file(const std::filesystem::path& model) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(model, ignored);
}

std::vector<std::string> part_names(const std::string& name) {
  constexpr std::size_t kEnding = std::string_view("-00001-of-00002.gguf").size();
  if (name.size() < kEnding) return {name};
  const std::string_view stem(name.data(), name.size() - kEnding);
  const char* const digits = name.data() + stem.size() + std::string_view("-00001-of-").size();
  int count = 0;
  std::from_chars(digits, digits + 5, count);
  std::vector<std::string> parts;
  for (int part = 1; part <= count; ++part) {
    parts.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", stem, part, count));
  }
  return std::ranges::count(parts, name) > 0 ? parts : std::vector{name};
}

std::string printable(std::string_view bytes) {
  constexpr std::size_t kMaxLength = 100;
  std::string line;
  for (const unsigned char byte : bytes.substr(0, kMaxLength)) {
    line += byte >= ' ' && byte <= '~' ? std::string(1, static_cast<char>(byte))
                                       : fmt::format("\\x{:02X}", byte);
  }
  return bytes.size() > kMaxLength ? line + "..." : line;
}

File::File(const std::filesystem::path& path) : File(path, path, /*with_data=*/true) {}

std::optional<File> File::from_start(const std::filesystem::path& start, std::string name) {
  try {
    return File(start, std::move(name), /*with_data=*/false);
  } catch (const CutShort&) {
    return std::nullopt;
  }
}

File::File(const std::filesystem::path& path, std::string name, bool with_data)
    : name_(std::move(name)), file_(path) {
  const std::string_view bytes(reinterpret_cast<const char*>(file_.bytes().data()),
                               file_.bytes().size());
  check_signature(bytes, name_);
  Cursor cursor(bytes, name_);
  cursor.take(4);
  if (const auto version = cursor.take<std::uint32_t>(); version != 2 && version != 3) {
    fail(ErrorKind::bad_model, "{} is {}; little-endian GGUF of version 2 or 3 is supported", name_,
         version == 0x03000000 ? "big-endian" : fmt::format("of version {}", version));
  }
  const std::uint64_t tensors = cursor.take_count("tensors", kMaxEntries);
  for (std::uint64_t left = cursor.take_count("keys", kMaxEntries); left > 0; --left) {
    const std::string_view key = cursor.take_string();
    if (!values_.emplace(key, read_value(cursor, key)).second) {
      fail(ErrorKind::bad_model, "{} has the key {} twice", name_, printable(key));
    }
  }
  read_tensors(cursor, tensors, with_data);
}

File::Value File::read_value(Cursor& cursor, std::string_view key) const {
  Value value{.type = cursor.take<std::uint32_t>()};
  if (value.type == list) {
    value.is_list = true;
    value.type = cursor.take<std::uint32_t>();
    value.count = cursor.take_count("items in " + printable(key), kMaxListItems);
  }
  if (value.type == list || value.type >= kValueBytes.size()) {
    fail(ErrorKind::bad_model, "{}: {} must hold numbers or strings, but has the type {}", name_,
         printable(key), value.type);
  }
  const std::uint64_t start = cursor.position();
  cursor.take(value.count * kValueBytes[value.type]);
  for (std::uint64_t i = 0; value.type == text && i < value.count; ++i) cursor.take_string();
  value.bytes = cursor.since(start);
  if (value.bytes.size() > kMaxValueBytes) {
    fail(ErrorKind::bad_model, "{}: {} is larger than 1 GiB", name_, printable(key));
  }
  return value;
}

void File::read_tensors(Cursor& cursor, std::uint64_t count, bool with_data) {
  std::multimap<std::uint64_t, std::string_view> by_offset;
  for (; count > 0; --count) {
    const std::string_view name = cursor.take_string();
    const std::vector<std::int64_t> shape = cursor.take_shape(name);
    Tensor tensor{.type_id = cursor.take<std::uint32_t>()};
    if (const auto type = element_type(tensor.type_id)) tensor.view = TensorView{*type, shape};
    by_offset.emplace(cursor.take<std::uint64_t>(), name);
    if (!tensors_.emplace(name, tensor).second) {
      fail(ErrorKind::bad_model, "{} has the tensor {} twice", name_, printable(name));
    }
  }
  if (by_offset.empty() || !with_data) return;

  const std::uint64_t alignment = integer("general.alignment", 1, kMaxAlignment).value_or(32);
  const auto skip_padding = [&] {
    cursor.take(round_up(cursor.position(), alignment) - cursor.position());
  };
  skip_padding();
  const std::uint64_t start = cursor.position();
  for (const auto& [offset, name] : by_offset) {
    if (offset < cursor.position() - start) {
      fail(ErrorKind::bad_model, "{}: tensor {} overlaps another", name_, printable(name));
    }
    cursor.take(offset - (cursor.position() - start));
    std::optional<TensorView>& view = tensors_.at(name).view;
    if (!view) continue;
    const ElementFormat& format = format_of(view->type);
    if (view->shape.back() % format.unit_elements != 0) {
      fail(ErrorKind::bad_model, "{}: tensor {} has rows of {}, but {} needs a multiple of {}",
           name_, printable(name), view->shape.back(), format.name, format.unit_elements);
    }
    std::uint64_t elements = 1;
    for (const std::int64_t side : view->shape) elements *= side;
    view->data =
        reinterpret_cast<const std::byte*>(cursor.take(stored_bytes(view->type, elements)).data());
  }
  // The last tensor is padded or it is not: a file that ends in between was cut.
  const bool sized = tensors_.at(by_offset.rbegin()->second).view.has_value();
  if (sized && cursor.position() < file_.bytes().size()) skip_padding();
}

void File::require_first_part() const {
  if (integer("split.no", 0, kMaxEntries).value_or(0) == 0) return;
  fail(ErrorKind::bad_model, "{} is a later part of a split model; give the first", name_);
}

const File::Value* File::find(std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : &found->second;
}

std::optional<bool> File::boolean(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (value->is_list || value->type != flag) refuse(key, "true or false");
  return value->bytes[0] != 0;
}

std::optional<int> File::integer(std::string_view key, int least, int most) const {
  const std::optional<double> value = number(key, least, most);
  if (!value) return std::nullopt;
  if (*value != std::floor(*value)) refuse(key, "a whole number");
  return static_cast<int>(*value);
}

std::optional<double> File::number(std::string_view key, double least, double most) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_list && value->type != text) {
    const double number = number_at(value->type, value->bytes.data());
    if (number >= least && number <= most) return number;
  }
  refuse(key, fmt::format("a number from {} to {}", least, most));
}

std::optional<std::string_view> File::string(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (value->is_list || value->type != text) refuse(key, "a string");
  return value->bytes.substr(sizeof(std::uint64_t));
}

std::vector<double> File::numbers(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return {};
  if (value->type == text) refuse(key, "a list of numbers");
  std::vector<double> items(value->count);
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i] = number_at(value->type, &value->bytes[i * kValueBytes[value->type]]);
    if (std::isnan(items[i])) refuse(key, "a list of numbers, with no NaN");
  }
  return items;
}

std::vector<std::string_view> File::strings(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return {};
  if (value->type != text) refuse(key, "a list of strings");
  Cursor cursor(value->bytes, name_);
  std::vector<std::string_view> items(value->count);
  for (std::string_view& item : items) item = cursor.take_string();
  return items;
}

void File::refuse(std::string_view key, std::string_view expected) const {
  const Value* value = find(key);
  std::string found = "missing";
  if (value != nullptr && value->is_list) {
    found =
        fmt::format("a list of {} {}", value->count, value->type == text ? "strings" : "numbers");
  } else if (value != nullptr && value->type == text) {
    found = '"' + printable(value->bytes.substr(sizeof(std::uint64_t))) + '"';
  } else if (value != nullptr) {
    found = fmt::format("{}", number_at(value->type, value->bytes.data()));
  }
  fail(ErrorKind::bad_model, "{}: {} must be {}, but is {}", name_, printable(key), expected,
       found);
}

const TensorView& File::view_of(std::string_view tensor) const {
  const Tensor& found = tensors_.at(tensor);
  if (found.view) return *found.view;
  std::vector<std::string_view> supported;
  for (const ElementFormat& format : kElementFormats) supported.push_back(format.name);
  fail(ErrorKind::bad_model,
       "{}: tensor {} has the type {}, which is not supported; take another quantisation, such as "
       "Q4_K_M (supported: {})",
       name_, printable(tensor), type_name(found.type_id), fmt::join(supported, ", "));
}

}  // namespace paceline::gguf
