#pragma once

#include <memory>
#include <optional>
#include <string>

namespace paceline::cli {

/// Reads messages from the terminal on standard input, with editing and history. A paste is one
/// message, however many lines and bytes it has. While the editor lives, what is typed ahead is
/// kept whole, and not shown until it is read.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  /// Empty if Ctrl-C dropped it, and none at Ctrl-D.
  std::optional<std::string> read();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace paceline::cli
