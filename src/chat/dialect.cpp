#include "chat/dialect.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "chat/reply_parser.h"
#include "support/json_file.h"
#include "support/json_text.h"

namespace paceline::chat {
namespace {

using Messages = std::vector<Message>;

constexpr const char* kProbeSchema =
    R"({"type": "object", "properties": {"x": {"type": "integer", "description": ""}}})";
/// Valid, though templates that print schemas in a notation of their own often fail on it.
constexpr const char* kAwkwardSchema = R"({"type": "object", "properties": {"a": {}, "b": true,
    "c": {"type": ["string", "null"]}, "d": {"type": "array"}, "e": {"enum": [1], "default": 1}}})";
constexpr const char* kProbeId = "call00001";

std::string probe_tool_list(std::string_view schema = kProbeSchema) {
  return fmt::format(R"([{{"type": "function", "function": {{"name": "was_called", )"
                     R"("description": "is_offered", "parameters": {}}}}}])",
                     schema);
}

std::string probe_call(std::string_view name, std::string_view id) {
  return fmt::format(
      R"({{"id": "{}", "type": "function", "function": {{"name": "{}", "arguments": {{"x": 71, "y": 2}}}}}})",
      id, name);
}

/// A question, a call and its result. `fields` are further ones for the call's message.
Messages tool_loop(std::string_view id = kProbeId, std::string_view fields = {}) {
  return {{"user", "asked"},
          {"assistant", "",
           fmt::format(R"({{{}"tool_calls": [{}]}})", fields, probe_call("was_called", id))},
          {"tool", "is_result", fmt::format(R"({{"tool_call_id": "{}"}})", id)}};
}

bool has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

/// Tries small chats on a template, with a tool on offer or without.
class Prober {
 public:
  Prober(const Dialect& dialect, bool offers_tool) : dialect_(dialect), offers_tool_(offers_tool) {}

  std::string render(Messages messages) const {
    Chat chat{.messages = std::move(messages)};
    if (offers_tool_ && dialect_.tools_field.empty()) {
      chat.template_kwargs_json = fmt::format(R"({{"tools": {}}})", probe_tool_list());
    } else if (offers_tool_) {
      const std::string extra = print_json({{dialect_.tools_field, probe_tool_list()}});
      chat.messages.insert(chat.messages.begin(), {"system", "", extra});
    }
    return dialect_.try_template(chat);
  }

  bool shows_all(const Messages& messages) const {
    const std::string prompt = render(messages);
    return std::ranges::all_of(messages, [&](const Message& m) { return has(prompt, m.content); });
  }

  /// Whether turns of these roles, each with a word of its own, are all shown.
  bool shows_roles(std::initializer_list<const char*> roles) const {
    Messages messages;
    for (const char* role : roles)
      messages.push_back({role, fmt::format("turn_{}", messages.size())});
    return shows_all(messages);
  }

 private:
  const Dialect& dialect_;
  bool offers_tool_;
};

void probe_turns(const Prober& prober, TemplateTakes& takes) {
  // Nothing can be learnt from a template that fails even this, so it gets chats as they come.
  if (!prober.shows_roles({"user", "assistant", "user"})) return;
  takes.system &= prober.shows_roles({"system", "user"});
  takes.later_systems &= prober.shows_roles(
      {"system", "developer", "user", "assistant", "system", "developer", "user"});
  takes.repeated_roles &= prober.shows_roles({"user", "user", "assistant", "assistant", "user"});
  takes.assistant_first &= prober.shows_roles({"assistant", "user"});
  takes.empty_reply &= prober.shows_all({{"user", "asked"}, {"assistant", ""}, {"user", "again"}});
}

std::string after_result(const std::string& prompt) {
  return has(prompt, "is_result") ? prompt.substr(prompt.find("is_result")) : "";
}

void probe_calls(const Prober& prober, TemplateTakes& takes) {
  const std::string prompt = prober.render(tool_loop());
  Messages loop = tool_loop();
  loop[1].extra_json = fmt::format(R"({{"tool_calls": [{}]}})", probe_call("only_past", kProbeId));
  takes.calls = has(prober.render(loop), "only_past");
  takes.results = has(prompt, "is_result");
  if (!takes.results) return;
  takes.any_call_id = prober.shows_all(tool_loop("call_of_any_length"));

  loop = tool_loop();
  loop.push_back({"user", "again"});
  takes.user_after_result = prober.shows_all(loop);
  if (!takes.calls) return;

  loop = tool_loop(kProbeId, R"("thinking": "hm", )");
  loop[1].content = "Well.";
  takes.text_beside_calls = after_result(prober.render(loop)) == after_result(prompt);

  loop = tool_loop();
  loop[1].extra_json =
      fmt::format(R"({{"tool_calls": [{}, {}]}})", probe_call("was_called", kProbeId),
                  probe_call("only_past", "call00002"));
  loop.push_back({"tool", "is_second", R"({"tool_call_id": "call00002"})"});
  takes.parallel_calls = has(prober.render(loop), "only_past");
}

/// Whether the probe's call, as the template wrote it, reads back in this format.
bool reads_back(const CallFormat& format, std::string_view turn) {
  const ReplySyntax syntax{.tools = {{.name = "was_called", .parameters = kProbeSchema}},
                           .formats = {format}};
  ReplyParser parser(syntax);
  parser.feed(turn);
  const auto is_probes = [](const Event& event) {
    return event.kind == Event::Kind::arguments &&
           without_blanks(event.text) == R"({"x":71,"y":2})";
  };
  return std::ranges::any_of(parser.take_events(), is_probes) &&
         has(without_blanks(std::string(turn)), without_blanks(format.close));
}

const CallFormat* find_call_format(const Prober& prober) {
  const std::string asking = prober.render({{"user", "asked"}});
  const std::string calling = prober.render(tool_loop());
  const std::string_view turn(std::ranges::mismatch(asking, calling).in2, calling.end());
  for (const CallFormat& format : call_formats()) {
    if (reads_back(format, format.open.front().empty() ? turn : calling)) return &format;
  }
  for (const CallFormat& format : call_formats()) {
    if (!format.hint.empty() && has(asking, format.hint)) return &format;
  }
  return nullptr;
}

void probe_tools(Dialect& dialect) {
  const Prober prober(dialect, true);
  for (const char* field : {"", "tools", "functions"}) {
    dialect.tools_field = field;
    if (!has(prober.render({{"user", "asked"}}), "is_offered")) continue;
    const CallFormat* format = find_call_format(prober);
    if (format == nullptr) break;
    dialect.has_own_calls = true;
    dialect.calls = format;
    const std::string awkward = fmt::format(R"({{"tools": {}}})", probe_tool_list(kAwkwardSchema));
    dialect.takes.any_schema = !dialect.try_template({{{"user", "?"}}, awkward}).empty();
    // Some models have another template for chats with tools.
    if (dialect.tools_field.empty()) probe_turns(prober, dialect.takes);
    return probe_calls(prober, dialect.takes);
  }
  dialect.tools_field.clear();
}

void probe_thinking(const std::string& source, Dialect& dialect) {
  for (const ThinkingFormat& format : thinking_formats()) {
    // Harmony closes every message as it does its thinking.
    const bool is_telling = format.after_close.empty();
    if (!has(source, format.open) && !(is_telling && has(source, format.close))) continue;
    dialect.thinks = true;
    dialect.thinking = &format;
  }
  const Prober prober(dialect, dialect.has_own_calls);
  for (const char* field : {"reasoning_content", "reasoning", "thinking"}) {
    if (!has(source, field)) continue;
    Messages loop = tool_loop(kProbeId, fmt::format(R"("{}": "was_thought", )", field));
    if (!has(prober.render(loop), "was_thought")) continue;
    dialect.reasoning_field = field;
    return;
  }
}

}  // namespace

Dialect::Dialect(const Tokenizer& tokenizer)
    : specials(std::make_shared<const SpecialTokens>(tokenizer)) {
  const TokenizerInfo info = tokenizer.info();
  default_effort = info.reasoning_effort;
  probe_turns(Prober(*this, false), takes);
  probe_tools(*this);
  probe_thinking(info.chat_template, *this);

  fenced_thinking = specials->fenced(*thinking);
  fenced_calls = {specials->fenced(*calls)};
  for (const CallFormat& format : call_formats()) {
    if (format.is_common && &format != calls) fenced_calls.push_back(specials->fenced(format));
  }
}

std::string Dialect::try_template(const Chat& chat) const {
  try {
    return tokenizer().decode(tokenizer().encode_prompt(chat));
  } catch (const Error&) {
    return {};
  }
}

}  // namespace paceline::chat
