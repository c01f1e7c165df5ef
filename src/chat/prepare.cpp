#include "chat/prepare.h"

#include <algorithm>
#include <utility>

#include "chat/history.h"
#include "chat/reply_grammar.h"
#include "chat/tool_prompt.h"
#include "chat/turn_writer.h"
#include "support/json_file.h"

namespace paceline::chat {
namespace {

bool ends_in(std::string_view prompt, std::string_view marker) {
  return prompt.substr(0, prompt.find_last_not_of(kBlanks) + 1).ends_with(marker);
}

/// How a prompt with these settings ends, which is all that shows whether thinking is open.
std::string prompt_ending(const Chat& settings, const Dialect& dialect) {
  if (!dialect.thinks || settings.continue_final_message) return {};
  return dialect.try_template({.messages = {{"user", "?"}},
                               .template_kwargs_json = settings.template_kwargs_json,
                               .reasoning_effort = settings.reasoning_effort});
}

/// Whether the request, or else the engine's option, asks for thinking or against it.
std::optional<bool> settle_effort(bool wants_thinking, const Dialect& dialect, Chat& chat) {
  if (!chat.reasoning_effort) {
    chat.reasoning_effort = dialect.default_effort;
    if (wants_thinking && chat.reasoning_effort <= ReasoningEffort::none) {
      chat.reasoning_effort = ReasoningEffort::medium;
    }
  }
  if (!chat.template_kwargs_json.empty()) {
    Json variables =
        parse_json(chat.template_kwargs_json, "chat_template_kwargs", ErrorKind::invalid_argument);
    for (const char* name : {"enable_thinking", "thinking"}) {
      if (variables[name].is_boolean()) return variables[name].get<bool>();
    }
  }
  if (!chat.reasoning_effort) return std::nullopt;
  return chat.reasoning_effort != ReasoningEffort::none;
}

/// A reply that must have some form thinks first only if it was asked to, since its token limit was
/// most likely chosen for the form alone.
Thinking settle_thinking(const Conversation& conversation, bool has_form, const Dialect& dialect,
                         Chat& chat, SamplingParams& params) {
  const bool has_budget = params.thinking_token_budget > 0;
  const std::optional<bool> asked =
      settle_effort(conversation.wants_thinking || has_budget, dialect, chat);
  if (chat.continue_final_message) {
    mark_thinking(conversation.turns.back().content, dialect, params);
    return Thinking::never;
  }
  const ThinkingFormat& format = *dialect.thinking;
  std::string ending = prompt_ending(chat, dialect);
  if (has_form && asked != true && ends_in(ending, format.open)) {
    chat.reasoning_effort = ReasoningEffort::none;
    ending = prompt_ending(chat, dialect);
  }
  const bool is_open = ends_in(ending, format.open);
  const bool is_closed = ends_in(ending, format.close);
  // Some models open their thinking whatever the prompt says.
  const bool is_unwanted = asked == false || (has_form && !asked);
  if (is_unwanted && dialect.thinks && !is_closed && params.num_beams == 1 &&
      (is_open || !has_form)) {
    params.thinking_token_budget = 0;
  }
  mark_thinking("", dialect, params);
  if (is_open) return Thinking::already;
  return has_form && (is_unwanted || is_closed) ? Thinking::never : Thinking::if_opened;
}

void write_prompt(Conversation& conversation, const Dialect& dialect, Chat& chat) {
  const bool may_write = conversation.may_describe_tools;
  const bool is_generic = may_write && !dialect.has_own_calls;
  if (!conversation.tools.empty()) {
    is_generic ? describe_tools(conversation) : hand_tools_to_template(conversation, dialect, chat);
  }
  chat.messages =
      write_history(std::move(conversation.turns), dialect,
                    {.spells_calls = is_generic || (may_write && !dialect.takes.calls),
                     .spells_results = is_generic || (may_write && !dialect.takes.results)});
}

bool needs_grammar(const Conversation& conversation, const ReplySyntax& syntax,
                   const SamplingParams& params) {
  if (conversation.must_call) return true;
  if (params.constraint) {
    return !syntax.tools.empty() || syntax.thinking != Thinking::never ||
           !syntax.thinking_format.before_answer.empty();
  }
  // Beam search takes no grammar, so its calls are checked once they are written.
  return !syntax.tools.empty() &&
         (params.num_beams == 1 || std::ranges::any_of(syntax.tools, &Tool::strict));
}

/// The engine holds a prefill to the grammar too. Plain words pass for free text by themselves.
std::string_view fixed_prefill(const Chat& chat, bool has_form, const CallFormat& format) {
  if (!chat.continue_final_message) return {};
  const std::string& prefill = chat.messages.back().content;
  const auto opens = [&](const std::string& open) { return prefill.find(open) != prefill.npos; };
  return has_form || std::ranges::any_of(format.open, opens) ? prefill : std::string_view();
}

}  // namespace

ReplyRules prepare(Conversation conversation, const Dialect& dialect, Chat& chat,
                   SamplingParams& params) {
  if (conversation.turns.empty()) return {.specials = dialect.specials};  // The engine refuses it.
  ReplyRules rules{.specials = dialect.specials,
                   .continues_prompt = chat.continue_final_message,
                   .turn = conversation.turns.size()};
  const bool has_form = conversation.must_call || params.constraint;
  // A caller's own structural tag describes the whole reply, and a prefill has begun the answer.
  const bool is_all_content =
      params.constraint && !conversation.must_call &&
      (params.constraint->kind == Constraint::Kind::structural_tag || chat.continue_final_message);
  ReplySyntax& syntax = rules.syntax;
  const Thinking thinking =
      settle_thinking(conversation, has_form && !is_all_content, dialect, chat, params);
  if (is_all_content && inlines_reasoning(dialect)) conversation.turns.back().reasoning.clear();
  write_prompt(conversation, dialect, chat);
  if (is_all_content) return rules;

  syntax.thinking = thinking;
  syntax.thinking_format = dialect.fenced_thinking;
  syntax.tools = std::move(conversation.tools);
  std::erase_if(syntax.tools, [](const Tool& tool) { return !tool.is_callable; });
  if (!syntax.tools.empty()) syntax.formats = dialect.fenced_calls;
  if (has_form && !syntax.formats.empty()) syntax.formats.resize(1);
  syntax.parallel_calls = conversation.parallel_calls;
  syntax.calls_after_text = !has_form;
  syntax.has_grammar = needs_grammar(conversation, syntax, params);
  if (!syntax.has_grammar) return rules;

  params.constraint =
      reply_grammar({.thinking = has_form || dialect.thinks ? syntax.thinking : Thinking::never,
                     .thinking_format = *dialect.thinking,
                     .tools = syntax.tools,
                     .call_format = *dialect.calls,
                     .must_call = conversation.must_call,
                     .parallel_calls = conversation.parallel_calls,
                     .answer = params.constraint,
                     .prefill = fixed_prefill(chat, has_form, *dialect.calls)});
  return rules;
}

ReplyRules prepare(const Dialect& dialect, Chat& chat, SamplingParams& params) {
  Conversation conversation;
  for (Message& message : std::exchange(chat.messages, {})) {
    conversation.turns.push_back({.role = std::move(message.role),
                                  .content = std::move(message.content),
                                  .extra_json = std::move(message.extra_json)});
  }
  return prepare(std::move(conversation), dialect, chat, params);
}

void mark_thinking(std::string_view prefill, const Dialect& dialect, SamplingParams& params) {
  if (!params.thinking_token_budget) return;
  const ThinkingFormat& format = *dialect.thinking;
  const std::size_t opened = prefill.rfind(format.open);
  params.thinking = {
      .open = format.open,
      .close = format.close,
      .starts_open = opened != prefill.npos && prefill.find(format.close, opened) == prefill.npos};
}

}  // namespace paceline::chat
