#include "formats/pickle.h"

#include <algorithm>
#include <utility>

#include "formats/json_fields.h"

namespace paceline {
namespace {

using PickleKind = Pickle::Value::Kind;

/// Values may be repeated at two bytes each, so what is copied from one must be small.
constexpr std::size_t kMostArguments = 16;
constexpr std::size_t kLongestName = 256;

enum Opcode : unsigned char {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kInt32 = 'J',
  kUint8 = 'K',
  kUint16 = 'M',
  kNone = 'N',
  kReference = 'Q',
  kCall = 'R',
  kText = 'X',
  kSetState = 'b',
  kGlobal = 'c',
  kRecall = 'h',
  kLongRecall = 'j',
  kRemember = 'q',
  kLongRemember = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDictionary = '}',
  kProtocol = 0x80,
  kTupleOf1 = 0x85,
  kTupleOf2 = 0x86,
  kTupleOf3 = 0x87,
  kTrue = 0x88,
  kFalse = 0x89,
  kLongInt = 0x8a,
  kShortText = 0x8c,
  kGlobalFromStack = 0x93,
  kRememberNext = 0x94,
  kFrame = 0x95,
};

std::string_view take_line(ByteCursor& input) {
  const std::string_view line = input.take(input.rest().find('\n'));
  input.skip(1);
  return line;
}

/// For sizes, which are never negative.
std::int64_t read_long(ByteCursor& input) {
  const std::string_view digits = input.take(input.read<std::uint8_t>());
  std::int64_t value = 0;
  std::memcpy(&value, digits.data(), std::min(digits.size(), sizeof(value)));
  return value;
}

}  // namespace

Pickle::Pickle(std::string_view bytes, const std::string& name) : name_(name) {
  if (bytes.size() > kMaxBytes) refuse(fmt::format("more than {} bytes", kMaxBytes));
  ByteCursor input(bytes, name_);
  for (auto opcode = input.read<unsigned char>(); opcode != kStop;
       opcode = input.read<unsigned char>()) {
    obey(opcode, input);
  }
  root_ = &top();
}

void Pickle::obey(unsigned char opcode, ByteCursor& input) {
  // clang-format off
  switch (opcode) {
    case kProtocol: input.skip(1); break;
    case kFrame: input.skip(8); break;
    case kMark: marks_.push_back(stack_.size()); break;
    case kNone: push({}); break;
    case kTrue: case kFalse: push({PickleKind::integer, opcode == kTrue ? 1 : 0}); break;
    case kUint8: push({PickleKind::integer, input.read<std::uint8_t>()}); break;
    case kUint16: push({PickleKind::integer, input.read<std::uint16_t>()}); break;
    case kInt32: push({PickleKind::integer, input.read<std::int32_t>()}); break;
    case kLongInt: push({PickleKind::integer, read_long(input)}); break;
    case kText: push_text(input.take(input.read<std::uint32_t>())); break;
    case kShortText: push_text(input.take(input.read<std::uint8_t>())); break;
    case kEmptyTuple: push({PickleKind::tuple}); break;
    case kTuple: push({.kind = PickleKind::tuple, .items = pop_to_mark()}); break;
    case kTupleOf1: case kTupleOf2: case kTupleOf3:
      push({.kind = PickleKind::tuple, .items = pop(opcode - kTupleOf1 + 1)}); break;
    case kEmptyDictionary: push({PickleKind::dictionary}); break;
    case kSetItem: set_items(pop(2)); break;
    case kSetItems: set_items(pop_to_mark()); break;
    case kSetState: pop(1); break;
    case kCall: push_call(); break;
    case kReference: push({.kind = PickleKind::reference, .items = pop(1)}); break;
    case kRemember: memo_[input.read<std::uint8_t>()] = &top(); break;
    case kLongRemember: memo_[input.read<std::uint32_t>()] = &top(); break;
    case kRememberNext: memo_.emplace(memo_.size(), &top()); break;
    case kRecall: recall(input.read<std::uint8_t>()); break;
    case kLongRecall: recall(input.read<std::uint32_t>()); break;
    // clang-format on
    case kGlobal: {
      const std::string_view module = take_line(input);
      return push_global(module, take_line(input));
    }
    case kGlobalFromStack: {
      const auto parts = pop(2);
      return push_global(parts[0]->text, parts[1]->text);
    }
    default:
      refuse(fmt::format("the opcode {:#x}", opcode));
  }
}

void Pickle::push(Value value) { stack_.push_back(&values_.emplace_back(std::move(value))); }

void Pickle::push_text(std::string_view text) {
  if (text.size() > kLongestName) refuse(fmt::format("a name of {} bytes", text.size()));
  push({.kind = PickleKind::text, .text = std::string(text)});
}

void Pickle::push_global(std::string_view module, std::string_view name) {
  const bool known = (module == "collections" && name == "OrderedDict") ||
                     (module == "torch._utils" && name.starts_with("_rebuild_")) ||
                     (module == "torch" && name.ends_with("Storage"));
  const std::string whole = fmt::format("{}.{}", module, name);
  if (!known) refuse(excerpt(whole));
  push_text(whole);
  top().kind = PickleKind::global;
}

void Pickle::push_call() {
  const auto parts = pop(2);
  const Value& callee = *parts[0];
  const Value& arguments = *parts[1];
  if (callee.kind != PickleKind::global || arguments.items.size() > kMostArguments)
    refuse("a strange call");
  if (callee.text == "collections.OrderedDict") return push({PickleKind::dictionary});
  push({.kind = PickleKind::call, .text = callee.text, .items = arguments.items});
}

Pickle::Value& Pickle::top() {
  if (stack_.empty()) refuse("too few values");
  return *stack_.back();
}

std::vector<const Pickle::Value*> Pickle::pop(std::size_t count) {
  if (count > stack_.size()) refuse("too few values");
  std::vector<const Value*> popped(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
  stack_.resize(stack_.size() - count);
  return popped;
}

std::vector<const Pickle::Value*> Pickle::pop_to_mark() {
  if (marks_.empty()) refuse("too few marks");
  const std::size_t mark = marks_.back();
  marks_.pop_back();
  return pop(stack_.size() - mark);
}

void Pickle::set_items(const std::vector<const Value*>& items) {
  if (top().kind != PickleKind::dictionary || items.size() % 2 != 0) refuse("a stray item");
  top().items.insert(top().items.end(), items.begin(), items.end());
}

void Pickle::recall(std::uint32_t key) {
  if (!memo_.contains(key)) refuse("a reference to nothing");
  stack_.push_back(memo_.at(key));
}

void Pickle::refuse(const std::string& what) const {
  fail(ErrorKind::bad_model, "{} is not a plain dictionary of tensors: its pickle has {}", name_,
       what);
}

}  // namespace paceline
