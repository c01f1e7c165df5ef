#include "batch/transcoder.h"

#include <cerrno>
#include <cstdint>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/unicode.h"

namespace paceline::batch {
namespace {

constexpr char kNeverInUtf8 = '\xFF';

iconv_t open_converter(const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    fail(ErrorKind::io, "cannot convert from {}: {}", encoding, describe_errno(errno));
  }
  return converter;
}

/// Whether whole UTF-8 characters beyond ASCII are at least as many as stray bytes.
bool is_mostly_utf8(std::string_view bytes) {
  int whole = 0;
  int stray = 0;
  while (!bytes.empty()) {
    const Utf8Prefix prefix = scan_utf8(bytes);
    if (prefix.kind != Utf8Prefix::Kind::character) {
      ++stray;
    } else if (prefix.size > 1) {
      ++whole;
    }
    bytes.remove_prefix(prefix.size);
  }
  return whole > 0 && whole >= stray;
}

}  // namespace

std::string Transcoder::feed(std::string_view bytes) {
  pending_ += bytes;
  if (!chosen_) {
    if (pending_.size() < 2) return {};
    choose_encoding();
  }
  return utf16_ ? convert() : std::exchange(pending_, {});
}

std::string Transcoder::finish() {
  if (utf16_ && !pending_.empty()) pending_ = kNeverInUtf8;
  return std::exchange(pending_, {});
}

void Transcoder::choose_encoding() {
  chosen_ = true;
  // Without a mark, UTF-16 shows in the zero half of the ASCII character that JSON starts with.
  const bool first_is_zero = pending_[0] == '\0';
  const bool second_is_zero = pending_[1] == '\0';
  const bool little = pending_.starts_with("\xFF\xFE") || (second_is_zero && !first_is_zero);
  const bool big = pending_.starts_with("\xFE\xFF") || (first_is_zero && !second_is_zero);
  if (!little && !big) return;

  utf16_.reset(open_converter(little ? "UTF-16LE" : "UTF-16BE"));
}

std::string Transcoder::convert() {
  std::string text(pending_.size() / 2 * 3, '\0');  // A code unit becomes at most three bytes.
  char* in = pending_.data();
  char* out = text.data();
  std::size_t in_left = pending_.size();
  std::size_t out_left = text.size();
  while (iconv(utf16_.get(), &in, &in_left, &out, &out_left) == SIZE_MAX && errno == EILSEQ) {
    *out++ = kNeverInUtf8;  // For half a surrogate pair.
    --out_left;
    in += 2;
    in_left -= 2;
  }
  pending_.erase(0, pending_.size() - in_left);
  text.resize(text.size() - out_left);
  return text;
}

std::optional<std::string> from_windows_1252(std::string bytes) {
  if (is_mostly_utf8(bytes)) return std::nullopt;
  std::string text(bytes.size() * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv_t converter = open_converter("WINDOWS-1252");
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) return std::nullopt;
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace paceline::batch
