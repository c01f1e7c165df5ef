#pragma once

#include <iconv.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace paceline::batch {

/// U+FEFF, as a Transcoder gives it whatever the encoding was.
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// Turns a stream of UTF-8, or of UTF-16 as Windows saves it, into UTF-8. What is ill-formed stays
/// ill-formed, so that it can be blamed on its own line.
class Transcoder {
 public:
  /// The text that `bytes` complete.
  std::string feed(std::string_view bytes);
  /// What is left at the end of the stream.
  std::string finish();

 private:
  struct Closer {
    void operator()(iconv_t converter) const { iconv_close(converter); }
  };

  void choose_encoding();
  std::string convert();

  bool chosen_ = false;
  std::unique_ptr<void, Closer> utf16_;
  std::string pending_;
};

/// As UTF-8. None for bytes that Windows-1252 leaves unused, or that look like damaged UTF-8.
std::optional<std::string> from_windows_1252(std::string bytes);

}  // namespace paceline::batch
