#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace paceline {

/// A model's file, mapped read-only. Its bytes stay where they are when the object moves.
///
/// If the file is cut meanwhile, reading what is gone would end the process with SIGBUS. Here it
/// gives zeros, which the reader then rules out with `require_intact`.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);

  std::span<const std::byte> bytes() const { return bytes_; }
  void require_intact() const;
  /// Stops counting what has been read as this process's memory. It can be read again.
  void let_go() const;

 private:
  class Mapping;

  std::shared_ptr<const Mapping> mapping_;
  std::span<const std::byte> bytes_;
};

}  // namespace paceline
