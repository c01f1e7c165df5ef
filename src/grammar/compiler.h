#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "grammar/grammar.h"
#include "paceline/request.h"

namespace paceline::grammar {

/// Compiles constraints for one model, and remembers how the latest fared. Any thread may call it.
class Compiler {
 public:
  /// As for TokenIndex, which is built when it is first needed.
  Compiler(const Vocabulary& vocabulary, int size, std::vector<TokenId> eos_tokens)
      : vocabulary_(vocabulary), size_(size), eos_tokens_(std::move(eos_tokens)) {}

  /// Throws an Error that names what is wrong with the constraint, or the limit that it passes.
  std::shared_ptr<const Grammar> compile(const Constraint& constraint);

 private:
  struct Entry;

  std::shared_ptr<Entry> entry_for(const Constraint& constraint);

  const Vocabulary& vocabulary_;
  const int size_;
  const std::vector<TokenId> eos_tokens_;
  std::mutex mutex_;
  std::shared_ptr<const TokenIndex> tokens_;
  std::list<std::shared_ptr<Entry>> recent_;  ///< The last used comes first.
};

}  // namespace paceline::grammar
