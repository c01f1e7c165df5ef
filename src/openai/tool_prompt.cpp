#include "openai/tool_prompt.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

namespace paceline::openai {
namespace {

/// How a model was trained to call a tool. `none` is also any form that the parser does not read.
enum class CallForm { none, hermes, llama, mistral };

Json object_from(const std::string& json) {
  return json.empty() ? Json::object() : parse_body(json);
}

/// What a template does is found by trying it, since its source can say one thing in many ways.
/// Empty if it refuses.
std::string try_template(const Chat& chat, const Tokenizer& tokenizer) {
  try {
    return tokenizer.decode(tokenizer.encode_prompt(chat));
  } catch (const Error&) {
    return {};
  }
}

CallForm find_call_form(const Tokenizer& tokenizer) {
  const Chat probe{
      .messages = {{"user", "?"},
                   {"assistant", "",
                    R"({"tool_calls": [{"id": "call00001", "type": "function",
                        "function": {"name": "was_called", "arguments": {"x": 1}}}]})"},
                   {"tool", "!", R"({"tool_call_id": "call00001"})"}},
      .template_kwargs_json = R"({"tools": [{"type": "function", "function": {"name": "is_offered",
          "description": "", "parameters": {"type": "object", "properties": {}}}}]})"};
  std::string prompt = try_template(probe, tokenizer);
  std::erase_if(prompt, [](char c) { return c == ' ' || c == '\n'; });
  const auto has = [&](std::string_view text) { return prompt.find(text) != prompt.npos; };
  if (!has("is_offered") || !has("was_called")) return CallForm::none;
  if (has(R"(<tool_call>{"name":"was_called")")) return CallForm::hermes;
  if (has(R"({"name":"was_called","parameters")")) return CallForm::llama;
  return has(kMistralOpen) ? CallForm::mistral : CallForm::none;
}

bool opens_think_block(const Chat& chat, const Tokenizer& tokenizer) {
  if (tokenizer.info().chat_template.find(kThinkOpen) == std::string::npos) return false;
  std::string prompt = try_template(
      {.messages = {{"user", "?"}}, .template_kwargs_json = chat.template_kwargs_json}, tokenizer);
  prompt.erase(prompt.find_last_not_of(" \n") + 1);
  return prompt.ends_with(kThinkOpen);
}

/// A token is special if a user cannot write it.
std::vector<TokenId> find_hidden_tags(const Tokenizer& tokenizer) {
  const auto count_in_chat = [&](std::string_view text, TokenId token) {
    return std::ranges::count(
        tokenizer.encode_prompt(Chat{.messages = {{"user", std::string(text)}}}), token);
  };
  std::vector<TokenId> hidden;
  for (const std::string_view tag : std::initializer_list<std::string_view>{
           kHermesOpen, kHermesClose, kLlamaOpen, kMistralOpen, "[CALL_ID]", "[ARGS]"}) {
    const TokenId token = tokenizer.encode(tag).back();
    if (tokenizer.token_bytes(token) != tag) continue;
    if (count_in_chat(tag, token) == count_in_chat("?", token)) hidden.push_back(token);
  }
  return hidden;
}

bool is_tool_history(const Message& message) {
  return message.role == "tool" ||
         (!message.extra_json.empty() && parse_body(message.extra_json).contains("tool_calls"));
}

void append_line(std::string& text, std::string_view line) {
  if (!text.empty()) text += '\n';
  text += line;
}

std::string hermes_call(const std::string& name, std::string_view arguments) {
  return fmt::format("{}\n{{\"name\": {}, \"arguments\": {}}}\n{}", kHermesOpen, print_json(name),
                     arguments, kHermesClose);
}

void spell_out_calls(Message& message) {
  Json extra = parse_body(message.extra_json);
  const Field calls = Field(&extra, "")["tool_calls"];
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const Field function = calls.at(i)["function"];
    const Field arguments = function["arguments"];
    append_line(message.content, hermes_call(function["name"].as_string(),
                                             arguments ? print_json(arguments.json()) : "{}"));
  }
  extra.erase("tool_calls");
  message.extra_json = print_json(extra);
}

/// Without it, a small model makes the same call again.
constexpr std::string_view kAfterResults =
    "That is the result. If it is enough, tell me the answer in plain words.";

/// Calls become the assistant's text, and results the user's. Many templates want turns to
/// alternate, so results and any user's message after them make one turn.
void spell_out_history(std::vector<Message>& messages) {
  std::vector<Message> spelled;
  bool follows_result = false;
  for (Message& message : messages) {
    const bool is_result = message.role == "tool";
    if (is_result) {
      message = {"user", fmt::format("<tool_response>\n{}\n</tool_response>", message.content)};
    } else if (is_tool_history(message)) {
      spell_out_calls(message);
    }
    if (follows_result && message.role == "user") {
      append_line(spelled.back().content, message.content);
    } else {
      if (follows_result) append_line(spelled.back().content, kAfterResults);
      spelled.push_back(std::move(message));
    }
    follows_result = is_result;
  }
  if (follows_result) append_line(spelled.back().content, kAfterResults);
  messages = std::move(spelled);
}

/// Shown a definition as JSON, a small model copies that. Shown the call itself, it fills it in.
std::string describe_tool(const Tool& tool) {
  const Json definition = parse_body(tool.definition);
  const Field function = Field(&definition, "")["function"];
  const Field parameters = function["parameters"];
  std::string blanks;
  if (parameters["properties"].is_object()) {
    for (const auto& property : parameters["properties"].members()) {
      blanks += fmt::format("{}{}: ...", blanks.empty() ? "" : ", ", print_json(property.first));
    }
  }
  return fmt::format("\n\n{}: {}\nThe schema of its arguments: {}\nTo call it, write:\n{}",
                     tool.name, function["description"].as_string(), print_json(parameters.json()),
                     hermes_call(tool.name, '{' + blanks + '}'));
}

void describe_tools(const std::vector<Tool>& tools, std::vector<Message>& messages,
                    const Tokenizer& tokenizer) {
  std::string text =
      "You can call these functions. If one of them can answer the user, reply with only its call.";
  for (const Tool& tool : tools) text += describe_tool(tool);

  Message& first = messages.front();
  if (first.role == "system" || first.role == "developer") {
    first.content += "\n\n" + text;
    return;
  }
  const Chat probe{.messages = {{"system", "is_shown"}, {"user", "?"}}};
  if (try_template(probe, tokenizer).find("is_shown") == std::string::npos) {
    first.content = text + "\n\n" + first.content;
  } else {
    messages.insert(messages.begin(), {"system", text});
  }
}

void pass_tools_to_template(const std::vector<Tool>& tools, Chat& chat) {
  Json variables = object_from(chat.template_kwargs_json);
  Json& list = variables["tools"] = Json::array();
  for (const Tool& tool : tools) list.push_back(parse_body(tool.definition));
  chat.template_kwargs_json = print_json(variables);
}

/// Mistral's templates refuse an id that is not nine characters long, as no client's is.
void renumber_calls(std::vector<Message>& messages) {
  std::map<std::string, std::string> numbered;
  const auto renumber = [&](Json& id) {
    if (id.is_string() && id.get_ref<std::string&>().size() == 9) return;
    id = numbered.emplace(print_json(id), fmt::format("call{:05}", numbered.size())).first->second;
  };
  for (Message& message : messages) {
    if (!is_tool_history(message)) continue;
    Json extra = object_from(message.extra_json);
    if (message.role == "tool") {
      renumber(extra["tool_call_id"]);
    } else {
      for (Json& call : extra["tool_calls"]) renumber(call["id"]);
    }
    message.extra_json = print_json(extra);
  }
}

Constraint required_call(const std::vector<Tool>& tools, CallForm form) {
  Constraint call{
      .kind = Constraint::Kind::json_schema,
      .source = call_schema(tools, form == CallForm::llama ? "parameters" : "arguments")};
  if (form == CallForm::mistral) {
    call.prefix = fmt::format("{}[", kMistralOpen);
    call.suffix = "]";
  } else if (form != CallForm::llama) {
    call.prefix = fmt::format("{}\n", kHermesOpen);
    call.suffix = fmt::format("\n{}", kHermesClose);
  }
  return call;
}

void show_tools(const ToolOffer& offer, CallForm form, Chat& chat, const Tokenizer& tokenizer) {
  if (form == CallForm::none && offer.may_describe) {
    spell_out_history(chat.messages);
    if (!offer.tools.empty()) describe_tools(offer.tools, chat.messages, tokenizer);
    return;
  }
  if (form == CallForm::mistral) renumber_calls(chat.messages);
  if (!offer.tools.empty()) pass_tools_to_template(offer.tools, chat);
}

}  // namespace

void fit_to_model(Prompt& prompt, SamplingParams& params, ResponseShape& shape,
                  const Tokenizer& tokenizer) {
  Chat* chat = std::get_if<Chat>(&prompt);
  if (chat == nullptr || chat->messages.empty()) return;
  const ToolOffer& offer = shape.tool_offer;
  const bool has_tools =
      !offer.tools.empty() || std::ranges::any_of(chat->messages, is_tool_history);
  const CallForm form = has_tools ? find_call_form(tokenizer) : CallForm::none;
  if (has_tools) show_tools(offer, form, *chat, tokenizer);
  // Text of the form that the caller asked for is content, whatever it looks like.
  if (params.constraint && offer.required.empty()) return;

  ReplyRules& rules = shape.reply;
  if (!chat->continue_final_message) {
    rules.syntax.thinking =
        opens_think_block(*chat, tokenizer) ? Thinking::already : Thinking::if_opened;
  }
  if (offer.tools.empty()) return;
  for (const Tool& tool : offer.tools) rules.syntax.tools.push_back(tool.name);
  rules.syntax.parallel_calls = offer.parallel_calls;
  rules.hidden_tags = find_hidden_tags(tokenizer);
  rules.tokenizer = tokenizer;
  rules.turn = chat->messages.size();

  if (offer.required.empty()) return;
  params.constraint = required_call(offer.required, form);
  if (rules.syntax.thinking == Thinking::already) {
    params.constraint->prefix.insert(0, fmt::format("\n{}\n\n", kThinkClose));
  }
}

}  // namespace paceline::openai
