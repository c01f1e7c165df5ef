#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "disk/digest.h"
#include "support/files.h"

namespace paceline::disk {

using Bytes = std::vector<std::byte>;
/// Nanoseconds since 1970. A file keeps it as its time of change, and the lowest goes first.
using Rank = std::int64_t;

Rank rank_of_now();

/// A folder that only this user can enter, with a file for each block: its bytes, and then their
/// checksum under its name. Any thread may use it, and so may other processes at the same time.
/// It touches no file whose name is not of its own making.
class BlockFiles {
 public:
  struct Listed {
    Digest name;
    Rank rank;
    std::uint64_t size;
  };

  /// Makes its folder inside `parent`, and that too if need be. Throws if it cannot be used.
  explicit BlockFiles(const std::filesystem::path& parent);

  /// What a block takes of the disk.
  static std::uint64_t size_for(std::size_t block_bytes);

  /// Also removes what a killed writer left behind.
  std::vector<Listed> list() const;
  /// Lets the system start on a file that will be read soon.
  void announce(const Digest& name) const;
  /// False unless the file is whole, of that size, this user's, and was written under that name.
  bool read(const Digest& name, std::span<std::byte> bytes) const;
  /// The file appears whole or not at all. Throws if the disk refuses it.
  void write(const Digest& name, Rank rank, std::span<const std::byte> bytes) const;
  void set_rank(const Digest& name, Rank rank) const;
  void remove(const Digest& name) const;

 private:
  std::filesystem::path path_;
  FileDescriptor folder_;
};

}  // namespace paceline::disk
