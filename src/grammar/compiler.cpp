#include "grammar/compiler.h"

#include <algorithm>

#include "grammar/json_syntax.h"
#include "grammar/regex.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

constexpr std::size_t kRememberedGrammars = 16;
constexpr std::size_t kMaxLiteralBytes = 4096;

/// A special token spelled in the text is that token.
int add_literal(Nfa& nfa, int from, std::string_view text, const TokenIndex& tokens) {
  if (text.size() > kMaxLiteralBytes) {
    fail(ErrorKind::invalid_argument,
         "a constraint's prefix and suffix may have at most {} bytes, but one has {}",
         kMaxLiteralBytes, text.size());
  }
  require_utf8(text, "a constraint's prefix or suffix");
  while (!text.empty()) {
    Character next = character_at(text, 0);
    for (const TokenId token : tokens.special) {
      const std::string_view bytes = tokens.vocabulary.bytes(token);
      if (bytes.size() >= next.size && text.starts_with(bytes))
        next = {kFirstToken + token, bytes.size()};
    }
    from = nfa.add_symbol(from, next.code);
    text.remove_prefix(next.size);
  }
  return from;
}

int add_choices(Nfa& nfa, int from, const std::vector<std::string>& choices) {
  if (choices.empty()) fail(ErrorKind::invalid_argument, "the list of choices is empty");
  const int to = nfa.add_beside(from);
  for (const std::string& choice : choices) {
    require_utf8(choice, "a choice");
    nfa.link(nfa.add_text(from, choice), to);
  }
  return to;
}

int add_body(Nfa& nfa, int from, const Constraint& constraint, Effort& effort) {
  switch (constraint.kind) {
    case Constraint::Kind::json_object:
      return add_json(nfa, from, R"({"type": "object"})", effort);
    case Constraint::Kind::json_schema:
      return add_json(nfa, from, constraint.source, effort);
    case Constraint::Kind::regex:
      return nfa.add_language(from, compile_regex(constraint.source, Match::whole, effort));
    case Constraint::Kind::choice:
      return add_choices(nfa, from, constraint.choices);
  }
  fail(ErrorKind::invalid_argument, "the constraint is of no known kind");
}

Dfa automaton_of(const Constraint& constraint, const TokenIndex& tokens) {
  Effort effort;
  Nfa nfa(effort);
  const int body = add_literal(nfa, 0, constraint.prefix, tokens);
  nfa.accept(add_literal(nfa, add_body(nfa, body, constraint, effort), constraint.suffix, tokens));
  Dfa dfa = nfa.determinize();
  if (dfa.accepts_nothing()) {
    fail(ErrorKind::invalid_argument, "no output can satisfy the {}",
         constraint.kind == Constraint::Kind::regex ? "regex" : "schema");
  }
  return dfa;
}

}  // namespace

/// With a lock of its own, so that a slow constraint holds up only those who ask for the same.
struct Compiler::Entry {
  Constraint constraint;
  std::mutex mutex;
  std::shared_ptr<const Grammar> grammar;
};

std::shared_ptr<const Grammar> Compiler::compile(const Constraint& constraint) {
  const std::shared_ptr<Entry> entry = entry_for(constraint);
  const std::lock_guard lock(entry->mutex);
  if (entry->grammar) return entry->grammar;
  try {
    entry->grammar = std::make_shared<Grammar>(automaton_of(constraint, *tokens_), tokens_);
  } catch (const Error&) {
    const std::lock_guard list_lock(mutex_);
    recent_.remove(entry);  // It may be of any size.
    throw;
  }
  return entry->grammar;
}

std::shared_ptr<Compiler::Entry> Compiler::entry_for(const Constraint& constraint) {
  const std::lock_guard lock(mutex_);
  if (!tokens_) tokens_ = std::make_shared<TokenIndex>(vocabulary_, size_, eos_tokens_);
  const auto known = std::ranges::find(recent_, constraint, &Entry::constraint);
  if (known != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, known);
  } else {
    recent_.push_front(std::make_shared<Entry>());
    recent_.front()->constraint = constraint;
    if (recent_.size() > kRememberedGrammars) recent_.pop_back();
  }
  return recent_.front();
}

}  // namespace paceline::grammar
