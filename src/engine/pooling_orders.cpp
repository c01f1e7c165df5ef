#include "engine/pooling_orders.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "model/pooling.h"
#include "options/checks.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline {
namespace {

/// Of a text, no more than this is read for each token of the context.
constexpr std::size_t kMostBytesPerToken = 256;
constexpr std::size_t kUsualBytesPerToken = 16;

std::string_view whole_characters(std::string_view text, std::size_t most) {
  while (most < text.size() && (text[most] & 0xC0) == 0x80) --most;
  return text.substr(0, most);
}

/// As the tokenizers library's "longest_first". The longer text gets any odd token.
void cut_longest_first(std::vector<TokenId>& first, std::vector<TokenId>& second,
                       std::size_t room) {
  std::vector<TokenId>& shorter = first.size() > second.size() ? second : first;
  std::vector<TokenId>& longer = &shorter == &first ? second : first;
  shorter.resize(std::min(shorter.size(), room / 2));
  longer.resize(room - shorter.size());
}

}  // namespace

/// One request's way from text to tokens that fit.
class PoolingOrders::Input {
 public:
  Input(const PoolingOrders& orders, const PoolingParams& params)
      : orders_(orders),
        context_(orders.setting_.context),
        truncates_(params.truncate_prompt_tokens.has_value()) {
    const int asked = params.truncate_prompt_tokens.value_or(-1);
    if (asked == 0 || std::cmp_greater(asked, context_)) {
      fail(ErrorKind::invalid_argument,
           "truncate_prompt_tokens must be -1, or from 1 to {}, but is {}", context_, asked);
    }
    limit_ = asked < 0 ? context_ : asked;
  }

  /// Of a long text, it reads only enough to have twice the tokens that can be used.
  std::vector<TokenId> encode(std::string_view text) const {
    require_utf8(text, "the text");
    for (std::size_t bytes = kUsualBytesPerToken * context_;; bytes *= 4) {
      // Where a judge's markup is spelled in a document, it must not end the case.
      MarkedText part(std::string(whole_characters(text, bytes)), orders_.judging_.has_value());
      const bool is_whole = part.size() == text.size();
      if (orders_.spec_ && orders_.spec_->prompts.lowers_case) {
        part = part.map_characters(&append_lower);
      }
      std::vector<TokenId> tokens = orders_.encoder_.encode(part);
      if (is_whole) return tokens;
      if (tokens.size() < 2 * context_ && bytes < kMostBytesPerToken * context_) continue;
      if (truncates_) return tokens;
      refuse(tokens.size() > context_ ? "more" : fmt::format("more than {} bytes", bytes));
    }
  }

  std::vector<TokenId> fit(const Frame& frame, std::vector<TokenId> first,
                           std::vector<TokenId> second = {}) const {
    const std::size_t own =
        std::ranges::count_if(frame, [](auto& part) { return part.token >= 0; });
    if (const std::size_t length = own + first.size() + second.size(); length > limit_) {
      if (!truncates_) refuse(std::to_string(length));
      if (limit_ <= own) {
        fail(ErrorKind::invalid_argument,
             "truncate_prompt_tokens must leave room beside the model's own {} tokens, but is {}",
             own, limit_);
      }
      cut_longest_first(first, second, limit_ - own);
    }
    const bool has_types = orders_.spec_ && orders_.spec_->tables.types;
    std::vector<TokenId> tokens;
    for (const FramePart& part : frame) {
      std::span<const TokenId> run(&part.token, 1);
      if (part.token < 0) run = part.token == FramePart::kFirstText ? first : second;
      const TokenId mark = has_types && part.is_second ? kSecondTextMark : 0;
      for (const TokenId token : run) tokens.push_back(token | mark);
    }
    return tokens;
  }

 private:
  [[noreturn]] void refuse(const std::string& length) const {
    fail(ErrorKind::context_length_exceeded,
         "the input is too long: this model's maximum context length is {} tokens, but it has {}; "
         "shorten it, or set truncate_prompt_tokens to -1",
         context_, length);
  }

  const PoolingOrders& orders_;
  std::size_t context_;
  bool truncates_;
  std::size_t limit_ = 0;
};

PoolingOrders::PoolingOrders(const Encoder& encoder, const DecodeSetting& setting,
                             const CoreOptions& options)
    : encoder_(encoder), setting_(setting), spec_(options.pooling) {
  if (!options.is_judge || spec_) return;
  judging_.emplace(encoder);
  if (std::max(judging_->yes, judging_->no) >= setting.vocabulary) {
    fail(ErrorKind::bad_model, "the tokens 'yes' and 'no' lie past the model's vocabulary");
  }
}

bool PoolingOrders::supports(Task task) const {
  if (spec_) return task == spec_->task;
  return task == Task::generate || (task == Task::score && judging_);
}

void PoolingOrders::require(Task task) const {
  if (supports(task)) return;
  constexpr std::string_view kDoings[] = {"generating text", "embeddings", "reranking"};
  const Task own = spec_ ? spec_->task : judging_ ? Task::score : Task::generate;
  fail(ErrorKind::invalid_argument, "this model is for {}, not for {}",
       kDoings[static_cast<int>(own)], kDoings[static_cast<int>(task)]);
}

PoolingOrder PoolingOrders::read(const Request& request, Order& order) const {
  const PoolingParams& params = *request.pooling;
  require(params.document ? Task::score : Task::embed);
  check_pooling_params(params);
  PoolingOrder pooling;
  if (params.document) {
    pooling.has_sigmoid = judging_ || spec_->has_sigmoid;
    if (judging_) pooling.answers = {judging_->yes, judging_->no};
  } else {
    pooling.dimensions = params.dimensions.value_or(spec_->width);
    pooling.normalizes = params.normalize.value_or(spec_->normalizes);
    if (pooling.dimensions > spec_->width) {
      fail(ErrorKind::invalid_argument, "dimensions must be from 1 to {}, but is {}", spec_->width,
           pooling.dimensions);
    }
  }
  order.prompt = pooling.marked = marked_tokens(request);
  if (order.prompt.empty()) fail(ErrorKind::invalid_argument, "the input has no tokens");
  if (std::holds_alternative<std::string>(request.prompt)) {
    for (TokenId& token : order.prompt) token &= ~(kSecondTextMark | kUnpooledMark);
  }
  order.rules = make_rules({.max_tokens = 0, .seed = 0}, order.prompt, setting_);
  return pooling;
}

std::string PoolingOrders::instruction_for(const PoolingParams& params) const {
  if (params.instruction) return *params.instruction;
  static const PoolingPrompts kJudges{
      .by_name = {{"document", ""}, {"query", std::string(Judging::kUsualTask)}},
      .usual = std::string(Judging::kUsualTask)};
  const PoolingPrompts& prompts = spec_ ? spec_->prompts : kJudges;
  if (!params.prompt_name) return prompts.usual;
  const auto found = prompts.by_name.find(*params.prompt_name);
  if (found != prompts.by_name.end()) return found->second;
  std::vector<std::string_view> names;
  names.reserve(prompts.by_name.size());
  for (const auto& named : prompts.by_name) names.emplace_back(named.first);
  fail(ErrorKind::invalid_argument, "prompt_name must be one of {}, not {}", fmt::join(names, ", "),
       quote_for_error(*params.prompt_name));
}

std::vector<TokenId> PoolingOrders::marked_tokens(const Request& request) const {
  const PoolingParams& params = *request.pooling;
  const Input input(*this, params);
  const auto* text = std::get_if<std::string>(&request.prompt);
  if (text == nullptr) {
    const auto* ids = std::get_if<std::vector<TokenId>>(&request.prompt);
    if (ids == nullptr) fail(ErrorKind::invalid_argument, "the input is a chat; give text");
    if (params.document || params.instruction || params.prompt_name) {
      fail(ErrorKind::invalid_argument, "token ids can take no document or instruction; give text");
    }
    return input.fit({{FramePart::kFirstText}}, *ids);
  }
  const std::string instruction = instruction_for(params);
  if (judging_) {
    return input.fit(judging_->frame,
                     input.encode(Judging::case_of(instruction, *text, *params.document)));
  }
  std::vector<TokenId> first = input.encode(instruction + *text);
  if (params.document) {
    return input.fit(encoder_.pair_frame(), std::move(first), input.encode(*params.document));
  }
  const Frame frame = encoder_.frame();
  std::vector<TokenId> tokens = input.fit(frame, std::move(first));
  if (instruction.empty() || spec_->prompts.are_pooled || !spec_->both_ways) return tokens;
  const auto opening = std::ranges::find(frame, FramePart::kFirstText, &FramePart::token);
  const std::size_t unpooled = opening - frame.begin() + input.encode(instruction).size();
  for (std::size_t i = 0; i < std::min(unpooled, tokens.size()); ++i) tokens[i] |= kUnpooledMark;
  return tokens;
}

}  // namespace paceline
