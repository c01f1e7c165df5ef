#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace paceline::disk {

/// SHA-256, so nobody can find two prompts, or two salts, with the same one.
using Digest = std::array<unsigned char, 32>;
using Checksum = std::array<unsigned char, 16>;

/// Gathers fields for a digest. Their lengths count too, so they cannot run into each other.
class Fields {
 public:
  Fields& add(std::string_view text);
  template <class T, std::size_t kSize>
  Fields& add(std::span<T, kSize> values) {
    return add({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }
  /// All of a file's bytes, by their checksum.
  Fields& add_file(const std::filesystem::path& path);

  Digest digest() const;

 private:
  std::string bytes_;
};

/// Finds damage, at the speed of memory. It also differs for the same bytes under another key.
Checksum checksum_of(std::span<const std::byte> bytes, const Digest& key);

}  // namespace paceline::disk
