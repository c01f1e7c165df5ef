#include "text/tokenizer/pre_tokenizer.h"

#include <span>

#include "text/tokenizer/byte_alphabet.h"

namespace paceline {
namespace {

struct Piece {
  std::string_view text;
  bool at_start;
};
using NextStep = FunctionRef<void(Piece)>;

/// Whether two neighbouring parts stay in one piece.
bool joins(PreTokenizer::Behavior behavior, bool left_is_match, bool right_is_match) {
  switch (behavior) {
    case PreTokenizer::Behavior::merged_with_previous:
      return !left_is_match && right_is_match;
    case PreTokenizer::Behavior::merged_with_next:
      return left_is_match && !right_is_match;
    case PreTokenizer::Behavior::contiguous:
      return left_is_match == right_is_match;
    default:
      return false;
  }
}

void pre_tokenize(const PreTokenizer::Split& step, Piece piece, NextStep next) {
  std::size_t start = 0;
  bool last_was_match = false;
  const auto cut = [&](std::size_t end) {
    if (!(last_was_match && step.behavior == PreTokenizer::Behavior::removed)) {
      next({piece.text.substr(start, end - start), piece.at_start && start == 0});
    }
    start = end;
  };
  step.pattern.partition(piece.text, [&](std::size_t begin, std::size_t /*end*/, bool is_match) {
    is_match = is_match != step.invert;
    if (!joins(step.behavior, last_was_match, is_match)) cut(begin);
    last_was_match = is_match;
  });
  cut(piece.text.size());
}

void pre_tokenize(const PreTokenizer::AddPrefix& step, Piece piece, NextStep next) {
  if (piece.text.starts_with(step.prefix) || (step.only_at_start && !piece.at_start)) {
    next(piece);
  } else {
    next({step.prefix + std::string(piece.text), piece.at_start});
  }
}

void pre_tokenize(const PreTokenizer::ReplaceSpaces& step, Piece piece, NextStep next) {
  std::string replaced;
  for (const char byte : piece.text) {
    if (byte == ' ') {
      replaced += step.replacement;
    } else {
      replaced += byte;
    }
  }
  next({replaced, piece.at_start});
}

void pre_tokenize(const PreTokenizer::ToByteAlphabet& /*step*/, Piece piece, NextStep next) {
  next({to_byte_alphabet(piece.text), piece.at_start});
}

void run_steps(std::span<const PreTokenizer::Step> steps, Piece piece,
               FunctionRef<void(std::string_view)> emit) {
  if (piece.text.empty()) return;
  if (steps.empty()) return emit(piece.text);
  const auto next = [&](Piece part) { run_steps(steps.subspan(1), part, emit); };
  std::visit([&](const auto& step) { pre_tokenize(step, piece, next); }, steps.front());
}

}  // namespace

void PreTokenizer::split(std::string_view text, bool at_start,
                         FunctionRef<void(std::string_view)> emit) const {
  run_steps(steps, {text, at_start}, emit);
}

}  // namespace paceline
