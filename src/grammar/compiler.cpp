#include "grammar/compiler.h"

#include <algorithm>
#include <optional>

#include "grammar/schema_reader.h"
#include "grammar/structural_tag.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

constexpr std::size_t kRememberedConstraints = 16;
constexpr std::size_t kMaxLiteralBytes = 4096;
constexpr std::size_t kMaxSchemaBytes = 262'144;

/// How much of a constraint is built. What is too complex in full gets a second, rougher try.
struct Detail {
  int cases_of_a_condition;
  bool loose_schemas;
};
constexpr Detail kFull{64, true};
constexpr Detail kRough{2, false};

int add_literal(int from, std::string_view text, const Builders& with) {
  if (text.size() > kMaxLiteralBytes) {
    fail(ErrorKind::invalid_argument,
         "a constraint's prefix and suffix may have at most {} bytes, but one has {}",
         kMaxLiteralBytes, text.size());
  }
  require_utf8(text, "a constraint's prefix or suffix");
  return with.nfa.add_symbols(from, symbols_of(text, with.tokens));
}

int add_choices(int from, const std::vector<std::string>& choices, Nfa& nfa) {
  if (choices.empty()) fail(ErrorKind::invalid_argument, "the list of choices is empty");
  const int to = nfa.add_beside(from);
  for (const std::string& choice : choices) {
    require_utf8(choice, "a choice");
    nfa.link(nfa.add_text(from, choice), to);
  }
  return to;
}

int add_json(int from, std::string_view schema, const Builders& with) {
  if (schema.size() > kMaxSchemaBytes) {
    fail(ErrorKind::invalid_argument, "a schema may have at most {} bytes, but has {}",
         kMaxSchemaBytes, schema.size());
  }
  const Json root = parse_json(schema, "the schema", ErrorKind::invalid_argument);
  return with.values.add(from, read_schema(root, true, with.workspace), {});
}

int add_body(int from, const Constraint& constraint, const Builders& with) {
  switch (constraint.kind) {
    case Constraint::Kind::json_object:
      return add_json(from, R"({"type": "object"})", with);
    case Constraint::Kind::json_schema:
      return add_json(from, constraint.source, with);
    case Constraint::Kind::regex:
      return with.nfa.add_language(from, with.workspace.lexicon.regex(constraint.source));
    case Constraint::Kind::choice:
      return add_choices(from, constraint.choices, with.nfa);
    case Constraint::Kind::structural_tag:
      return add_structural_tag(from, constraint.source, with);
  }
  fail(ErrorKind::invalid_argument, "the constraint is of no known kind");
}

Dfa automaton_of(const Constraint& constraint, const TokenIndex& tokens, Detail detail) {
  Workspace workspace;
  Shapes shapes(workspace, detail.cases_of_a_condition);
  Nfa nfa(workspace.effort);
  ValueSyntax values(nfa, shapes, workspace, tokens);
  const Builders with{tokens, workspace, shapes, nfa, values, detail.loose_schemas};
  const int body = add_literal(0, constraint.prefix, with);
  nfa.accept(add_literal(add_body(body, constraint, with), constraint.suffix, with));
  Dfa dfa = nfa.determinize();
  if (!dfa.accepts_nothing()) return dfa;
  fail(ErrorKind::invalid_argument, "no output can satisfy the {}",
       constraint.kind == Constraint::Kind::regex            ? "regex"
       : constraint.kind == Constraint::Kind::structural_tag ? "structural tag"
                                                             : "schema");
}

Dfa automaton_of(const Constraint& constraint, const TokenIndex& tokens) {
  try {
    return automaton_of(constraint, tokens, kFull);
  } catch (const TooComplex&) {
    if (constraint.kind == Constraint::Kind::regex) throw;  // It has no rougher reading.
    return automaton_of(constraint, tokens, kRough);
  }
}

/// One that is too long is refused at once, and would take any amount of memory to remember.
bool is_worth_remembering(const Constraint& constraint) {
  std::size_t bytes =
      constraint.source.size() + constraint.prefix.size() + constraint.suffix.size();
  for (const std::string& choice : constraint.choices) bytes += 1 + choice.size();
  return bytes <= kMaxStructuralTagBytes;
}

}  // namespace

/// Those who ask for a constraint that is being compiled wait for it here. No one else does.
struct Compiler::Entry {
  Constraint constraint;
  std::mutex mutex;
  std::shared_ptr<const Grammar> grammar;
  std::optional<std::string> refusal;
};

std::shared_ptr<const Grammar> Compiler::compile(const Constraint& constraint) {
  const std::shared_ptr<Entry> entry = entry_for(constraint);
  const std::lock_guard lock(entry->mutex);
  if (!entry->grammar && !entry->refusal) {
    try {
      entry->grammar = std::make_shared<Grammar>(automaton_of(constraint, *tokens_), tokens_);
    } catch (const Error& error) {
      entry->refusal = error.what();
    }
  }
  if (entry->refusal) throw Error(ErrorKind::invalid_argument, *entry->refusal);
  return entry->grammar;
}

std::shared_ptr<Compiler::Entry> Compiler::entry_for(const Constraint& constraint) {
  const std::lock_guard lock(mutex_);
  if (!tokens_) tokens_ = std::make_shared<TokenIndex>(vocabulary_, size_, eos_tokens_);
  if (!is_worth_remembering(constraint)) return std::make_shared<Entry>();
  const auto known = std::ranges::find(recent_, constraint, &Entry::constraint);
  if (known != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, known);
  } else {
    recent_.push_front(std::make_shared<Entry>());
    recent_.front()->constraint = constraint;
    if (recent_.size() > kRememberedConstraints) recent_.pop_back();
  }
  return recent_.front();
}

}  // namespace paceline::grammar
