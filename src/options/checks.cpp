#include "options/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "options/lora_modules.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline {
namespace {

/// Compares in the value's own type, since 0.01 as a float is less than 0.01. False for NaN.
template <class T>
bool holds(const OptionRange& range, T value) {
  return value >= static_cast<T>(range.low) && value <= static_cast<T>(range.high);
}

template <class T>
void check_range(std::string_view name, const std::optional<OptionRange>& range, T value) {
  if (!range || holds(*range, value)) return;
  fail(ErrorKind::invalid_argument, "{} must be from {} to {}, but is {}", name,
       static_cast<T>(range->low), static_cast<T>(range->high), value);
}

/// One check for each type of value.
struct ValueCheck {
  std::string_view name;
  const OptionSpec& spec;

  void operator()(std::monostate /*unset*/) const {}
  void operator()(bool /*value*/) const {}
  void operator()(std::int64_t value) const { check_range(name, spec.range, value); }
  void operator()(std::uint64_t value) const { check_range(name, spec.range, value); }
  void operator()(float value) const { check_range(name, spec.range, value); }

  void operator()(const std::string& text) const {
    if (spec.words.empty() || std::ranges::count(spec.words, text) > 0) return;
    fail(ErrorKind::invalid_argument, "{} must be one of {}, not {}", name,
         fmt::join(spec.words, ", "), quote_for_error(text));
  }

  void operator()(const std::vector<std::string>& texts) const {
    check_count(texts.size());
    if (spec.type == OptionType::names) return;  // A path need not be UTF-8.
    for (const std::string& text : texts) {
      if (spec.range && !holds(*spec.range, text.size())) {
        fail(ErrorKind::invalid_argument, "{} strings must have {} to {} bytes, but one has {}",
             name, spec.range->low, spec.range->high, text.size());
      }
      require_utf8(text, name);
    }
  }

  void operator()(const std::vector<TokenId>& tokens) const {
    check_count(tokens.size());
    for (const TokenId token : tokens) check_id(token);
  }

  void operator()(const std::map<TokenId, float>& biases) const {
    check_count(biases.size());
    for (const auto& [token, bias] : biases) {
      check_id(token);
      check_range(name, spec.range, bias);
    }
  }

  void check_count(std::size_t count) const {
    if (std::cmp_less_equal(count, spec.max_entries)) return;
    fail(ErrorKind::invalid_argument, "{} may have at most {} entries, but has {}", name,
         spec.max_entries, count);
  }

  void check_id(TokenId token) const {
    if (token >= 0) return;
    fail(ErrorKind::invalid_argument, "{} has the token id {}, but ids start at 0", name, token);
  }
};

template <class Owner>
void check_rows(OptionTable<Owner> table, const Owner& owner) {
  for (const auto& row : table) check_value(row.spec.name, row.spec, row.member.get(owner));
}

void check_between(std::string_view name, int low, int high, int value) {
  check_range(name, OptionRange{static_cast<double>(low), static_cast<double>(high)}, value);
}

void check_beams(const SamplingParams& params) {
  check_between("num_beam_groups", 1, params.num_beams, params.num_beam_groups);
  if ((params.num_beam_groups > 1) != (params.diversity_penalty > 0)) {
    fail(ErrorKind::invalid_argument,
         "num_beam_groups above 1 and diversity_penalty above 0 need each other, but are {} and {}",
         params.num_beam_groups, params.diversity_penalty);
  }
  if (params.num_beams == 1) return;
  if (params.num_beams % params.num_beam_groups != 0) {
    fail(ErrorKind::invalid_argument, "num_beam_groups must divide num_beams ({}), but is {}",
         params.num_beams, params.num_beam_groups);
  }
  check_between("n, with num_beams,", 1, params.num_beams, params.n);
  check_between("max_tokens, with num_beams,", 1, kNoLimit, token_limit(params));

  // Clients send a temperature of 1 without being asked to, so that one is let through.
  const float temperature = params.temperature.value_or(1);
  const bool filtered =
      params.top_k.value_or(0) > 0 || params.top_p.value_or(1) < 1 || params.min_p.value_or(0) > 0;
  if (temperature >= kGreedyBelow && (temperature != 1 || filtered)) {
    fail(ErrorKind::invalid_argument,
         "num_beams above 1 does not sample: leave out temperature, top_k, top_p and min_p");
  }
}

void check_forced_output(const SamplingParams& params) {
  if (params.num_beams > 1 && (params.constraint || params.thinking_token_budget)) {
    fail(ErrorKind::invalid_argument, "num_beams above 1 cannot be used with {}",
         params.constraint ? "structured output or a required tool call" : "thinking_token_budget");
  }
  if (!params.allowed_token_ids.empty() && (params.num_beams > 1 || params.constraint)) {
    fail(ErrorKind::invalid_argument, "allowed_token_ids cannot be used with {}",
         params.constraint ? "structured output or a required tool call" : "num_beams above 1");
  }
  if (!params.thinking_token_budget) return;
  constexpr std::size_t kMaxMarkerBytes = 128;
  const auto check_marker = [&](std::string_view name, std::string_view marker, std::size_t least) {
    if (marker.size() < least || marker.size() > kMaxMarkerBytes) {
      fail(ErrorKind::invalid_argument, "{} must have {} to {} bytes, but has {}", name, least,
           kMaxMarkerBytes, marker.size());
    }
    require_utf8(marker, name);
  };
  check_marker("thinking.open", params.thinking.open, params.thinking.starts_open ? 0 : 1);
  check_marker("thinking.close", params.thinking.close, 1);
}

}  // namespace

void check_value(std::string_view name, const OptionSpec& spec, const OptionValue& value) {
  std::visit(ValueCheck{name, spec}, value);
}

bool is_in_sampling_range(std::string_view name, double value) {
  for (const auto& row : sampling_table()) {
    if (row.spec.name == name) return holds(row.spec.range.value(), static_cast<float>(value));
  }
  throw std::logic_error(fmt::format("there is no sampling option {}", name));
}

int token_limit(const SamplingParams& params) {
  return params.max_tokens >= 0 ? *params.max_tokens : kNoLimit;
}

void check_sampling_params(const SamplingParams& params) {
  check_rows(sampling_table(), params);
  check_between("min_tokens", 0, token_limit(params), params.min_tokens);
  check_beams(params);
  check_forced_output(params);
}

void check_pooling_params(const PoolingParams& params) {
  check_rows(pooling_table(), params);
  if (params.prompt_name && params.instruction) {
    fail(ErrorKind::invalid_argument, "give prompt_name or instruction, not both");
  }
  if (params.document && (params.dimensions || params.normalize)) {
    fail(ErrorKind::invalid_argument, "dimensions and normalize are for vectors, not for scores");
  }
}

void check_engine_options(const EngineOptions& options) {
  check_rows(engine_table(), options);
  if (options.kv_tokens && options.kv_memory) {
    fail(ErrorKind::invalid_argument, "kv_tokens and kv_memory both size the KV pool: give one");
  }
  if (options.prefix_cache_dir.empty() && options.prefix_cache_disk) {
    fail(ErrorKind::invalid_argument, "prefix_cache_disk needs prefix_cache_dir");
  }
  if (!options.prefix_cache_dir.empty() && !options.prefix_cache) {
    fail(ErrorKind::invalid_argument, "prefix_cache_dir needs the prefix cache, which is off");
  }
  if (options.prefix_cache_dir.find('\0') != std::string::npos) {
    fail(ErrorKind::invalid_argument, "prefix_cache_dir has a NUL in it");
  }
  read_lora_modules(options.lora_modules);
}

}  // namespace paceline
