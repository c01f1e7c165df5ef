#include "chat/reply_grammar.h"

#include <algorithm>
#include <utility>

#include "chat/markers.h"
#include "support/json_file.h"
#include "support/json_text.h"

namespace paceline::chat {
namespace {

using Forms = std::vector<Json>;

// The parts of a structural tag; see docs/structured-output.md.

Json literal(std::string_view text) { return {{"type", "const_string"}, {"value", text}}; }
Json pattern(std::string_view regex) { return {{"type", "regex"}, {"pattern", regex}}; }
Json maybe(Json form) { return {{"type", "optional"}, {"content", std::move(form)}}; }
Json repeated(const char* type, Json form) {
  return {{"type", type}, {"content", std::move(form)}};
}

Json joined(const char* type, Forms forms) {
  if (forms.size() == 1) return std::move(forms.front());
  return {{"type", type}, {"elements", std::move(forms)}};
}

Json in_turn(Forms forms) { return joined("sequence", std::move(forms)); }
Json one_of(Forms forms) { return joined("or", std::move(forms)); }

Json text_without(Spellings markers) {
  std::erase(markers, "");
  return {{"type", "any_text"}, {"excludes", std::move(markers)}};
}

Json any_literal(const Spellings& texts) {
  Forms forms;
  for (const std::string& text : texts) forms.push_back(literal(text));
  return one_of(std::move(forms));
}

/// A model that is forced into blanks it would not write, or out of them, writes worse after them.
Json marker(std::string_view text, std::string_view id_pattern = {}) {
  Forms parts;
  while (true) {
    const std::size_t stop = text.find_first_of(std::string(kBlanks) + kCallIdMark);
    parts.push_back(literal(text.substr(0, stop)));
    if (stop == text.npos) return in_turn(std::move(parts));
    parts.push_back(text[stop] == kCallIdMark ? pattern(id_pattern)
                                              : maybe(literal(text.substr(stop, 1))));
    text.remove_prefix(stop + 1);
  }
}

Json any_marker(const Spellings& spellings, const CallFormat& format) {
  Forms forms;
  for (const std::string& spelling : spellings)
    forms.push_back(marker(spelling, format.id_pattern));
  return one_of(std::move(forms));
}

Json style_of(const ArgumentSyntax& syntax) {
  using Style = ArgumentSyntax::Style;
  if (syntax.style == Style::json) return "json";
  if (syntax.style == Style::gemma) return "gemma";
  if (syntax.style == Style::python) return syntax.has_raw_lines ? "lfm" : "python";
  return {{"before_key", syntax.before_key},
          {"before_value", syntax.before_value},
          {"after_value", syntax.after_value},
          {"values", syntax.values == Style::python ? "python" : "json"},
          {"open_quote", syntax.open_quote},
          {"close_quote", syntax.close_quote}};
}

Json arguments_form(const Tool& tool, const ArgumentSyntax& syntax) {
  Json schema = parse_json(tool.parameters, "parameters");
  schema["type"] = "object";
  // Left open, a small model invents arguments that the function does not take.
  const bool has_other_keys =
      std::ranges::any_of(std::initializer_list<const char*>{"$ref", "allOf", "anyOf", "oneOf"},
                          [&](const char* name) { return schema.contains(name); });
  if (schema.contains("properties") && !has_other_keys)
    schema.emplace("additionalProperties", false);
  Json form = {{"type", "json_schema"},
               {"json_schema", std::move(schema)},
               {"style", style_of(syntax)},
               {"strict", tool.strict}};
  if (syntax.style != ArgumentSyntax::Style::python) return form;
  return in_turn({std::move(form), literal(")")});
}

Json group_form(const ReplyPlan& plan) {
  const CallFormat& format = plan.call_format;
  Forms named;
  for (const Tool& tool : plan.tools) {
    named.push_back(in_turn({literal(tool.name), any_marker(format.after_name, format),
                             arguments_form(tool, format.arguments)}));
  }
  Json calls = in_turn({any_marker(format.before_name, format), one_of(std::move(named)),
                        any_marker(format.after_arguments, format)});
  if (format.separator && plan.parallel_calls) {
    Json call = {{"type", "tag"}, {"begin", ""}, {"content", std::move(calls)}, {"end", ""}};
    calls = {{"type", "tags_with_separator"},
             {"tags", Forms{std::move(call)}},
             {"separator", *format.separator},
             {"at_least_one", true}};
  }
  return in_turn(
      {any_literal(format.open), marker(format.lead), std::move(calls), marker(format.close)});
}

bool has_several_groups(const ReplyPlan& plan) {
  return plan.parallel_calls && plan.call_format.between_groups;
}

Json only_calls(const ReplyPlan& plan) {
  if (!has_several_groups(plan)) return group_form(plan);
  const CallFormat& format = plan.call_format;
  return in_turn(
      {repeated("plus", in_turn({group_form(plan), maybe(marker(*format.between_groups))})),
       maybe(literal(format.handover))});
}

Json text_and_calls(const ReplyPlan& plan) {
  Spellings markers = call_triggers(plan.call_format, plan.tools);
  markers.push_back(plan.call_format.handover);
  if (plan.thinking == Thinking::if_opened) markers.push_back(plan.thinking_format.open);
  const Json text = text_without(std::move(markers));
  if (!has_several_groups(plan)) return in_turn({text, maybe(group_form(plan))});
  return in_turn({text, repeated("star", in_turn({group_form(plan), text})),
                  maybe(literal(plan.call_format.handover))});
}

Json answer_form(const Constraint& answer) {
  using Kind = Constraint::Kind;
  if (answer.kind == Kind::regex) return pattern(answer.source);
  if (answer.kind == Kind::choice) return any_literal(answer.choices);
  return {
      {"type", "json_schema"},
      {"json_schema", answer.kind == Kind::json_object
                          ? Json{{"type", "object"}}
                          : parse_json(answer.source, "the schema", ErrorKind::invalid_argument)}};
}

Json calls_or_answer(const ReplyPlan& plan) {
  Forms forms;
  if (!plan.tools.empty()) forms.push_back(only_calls(plan));
  if (!plan.must_call) {
    forms.push_back(
        in_turn({literal(plan.thinking_format.before_answer), answer_form(*plan.answer)}));
  }
  return one_of(std::move(forms));
}

}  // namespace

Constraint reply_grammar(const ReplyPlan& plan) {
  const ThinkingFormat& thinking = plan.thinking_format;
  const bool is_free = !plan.must_call && !plan.answer;
  Json form = is_free ? text_and_calls(plan) : calls_or_answer(plan);
  if (plan.thinking != Thinking::never) {
    const Json blanks = pattern("[ \\n]{0,2}");
    const Json open = plan.thinking == Thinking::already
                          ? literal("")
                          : in_turn({blanks, literal(thinking.open)});
    const Json thought = in_turn({open, text_without({thinking.close})});
    Json whole = in_turn({thought, literal(thinking.close)});
    if (!is_free) whole = in_turn({std::move(whole), literal(thinking.after_close), blanks});
    if (plan.thinking == Thinking::if_opened) whole = maybe(std::move(whole));
    form = in_turn({std::move(whole), std::move(form)});
    if (is_free) form = one_of({thought, std::move(form)});  // A free reply may end anywhere.
  }
  if (!plan.prefill.empty()) form = in_turn({literal(plan.prefill), std::move(form)});
  return {.kind = Constraint::Kind::structural_tag,
          .source = print_json({{"type", "structural_tag"}, {"format", std::move(form)}})};
}

}  // namespace paceline::chat
