#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "batch/stream.h"
#include "chat/prepare.h"
#include "cli/answering.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/line_editor.h"
#include "cli/text_input.h"
#include "options/lora_modules.h"
#include "options/tables.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::cli {
namespace {

constexpr const char* kChatHelp = R"(/clear          forget the conversation
/system TEXT    set the system message; alone, show it; /system off removes it
/think LEVEL    on, off, low, medium, high or xhigh; alone, switch between on and off
/bye            leave, as /exit and Ctrl-D do
Alt-Enter starts a new line. Ctrl-C stops an answer, or drops what is typed.
Up and Ctrl-R find earlier messages.)";

/// A conversation with one model, and the settings that its user may change on the way.
class Talk {
 public:
  Talk(Engine& engine, std::string adapter, const ChatArguments& arguments, Console& console)
      : engine_(engine),
        console_(console),
        adapter_(std::move(adapter)),
        params_(arguments.params),
        system_(arguments.system) {}

  /// If it throws, the message is forgotten, and the conversation can go on.
  FinishDetail say(const std::string& message) {
    chat::Conversation conversation{.turns = turns_};
    if (system_) conversation.turns.insert(conversation.turns.begin(), {"system", *system_});
    conversation.turns.push_back({"user", message});
    // As the server would fit it, so that a system message and an effort work with every model.
    Request request{
        .prompt = Chat{.reasoning_effort = effort_}, .params = params_, .lora = adapter_};
    const chat::ReplyRules rules = chat::prepare(std::move(conversation), dialect_,
                                                 std::get<Chat>(request.prompt), request.params);
    Answer answer = stream_answer(engine_, request, rules, console_);
    if (answer.finish == FinishDetail::cancelled && answer.reply.content.empty())
      return answer.finish;
    turns_.push_back({"user", message});
    turns_.push_back(
        {"assistant", std::move(answer.reply.content), std::move(answer.reply.reasoning)});
    return answer.finish;
  }

  void clear() { turns_.clear(); }

  void set_system(const std::string& text) {
    require_utf8(text, "the system message");
    if (!text.empty()) system_ = text == "off" ? std::nullopt : std::optional(text);
    if (!system_) return console_.say("There is no system message.");
    console_.say(text.empty() ? *system_ : "The system message is set.");
  }

  void set_thinking(std::string level) {
    if (level.empty()) {
      const bool is_off = (effort_ ? effort_ : dialect_.default_effort) == ReasoningEffort::none;
      level = is_off ? "on" : "off";
    }
    const std::string_view name = level == "on"    ? "medium"
                                  : level == "off" ? "none"
                                                   : level.c_str();
    const auto* found = std::ranges::find(kReasoningEfforts, name);
    if (found == std::end(kReasoningEfforts)) {
      fail(ErrorKind::invalid_argument, "/think takes on, off, low, medium, high or xhigh, not {}",
           quote_for_error(level));
    }
    effort_ = static_cast<ReasoningEffort>(found - kReasoningEfforts);
    console_.say(fmt::format("Thinking: {}.{}", level,
                             dialect_.thinks ? "" : " This model's template has no thinking."));
  }

 private:
  Engine& engine_;
  Console& console_;
  const chat::Dialect dialect_{engine_.tokenizer()};
  const std::string adapter_;
  const SamplingParams params_;
  std::optional<std::string> system_;
  std::optional<ReasoningEffort> effort_;
  std::vector<chat::Turn> turns_;
};

std::optional<std::string> read_piped_line() {
  std::string line;
  if (!std::getline(std::cin, line)) return std::nullopt;
  if (line.starts_with(batch::kByteOrderMark)) line.erase(0, batch::kByteOrderMark.size());
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

/// Acts on a command or a message. Returns whether the chat goes on.
bool obey(const std::string& line, bool is_typed, Talk& talk, Console& console) {
  constexpr const char* kSpaces = " \t\n";
  if (line.find_first_not_of(kSpaces) == std::string::npos) return true;
  const std::string word = line.substr(0, line.find_first_of(kSpaces));
  std::string rest =
      line.substr(std::min(line.find_first_not_of(kSpaces, word.size()), line.size()));
  rest.erase(rest.find_last_not_of(kSpaces) + 1);

  // A message may start with a path.
  const std::string command = rest.empty() && word.rfind('/') == 0 ? word : "";
  if (command == "/bye" || command == "/exit") return false;
  if (word == "/system") {
    talk.set_system(rest);
  } else if (word == "/think") {
    talk.set_thinking(rest);
  } else if (command == "/clear") {
    talk.clear();
    if (is_typed) console.say("The conversation is forgotten.");
  } else if (command == "/help" || command == "/?") {
    console.say(kChatHelp);
  } else if (is_typed && !command.empty()) {
    console.say(fmt::format("There is no command {}; /help lists them.", quote_for_error(word)));
  } else {
    talk.say(line);
  }
  return true;
}

}  // namespace

int run_generate(const ModelArguments& model, const GenerateArguments& arguments,
                 Console& console) {
  if (arguments.raw && arguments.chat.system) {
    fail(ErrorKind::invalid_argument, "--raw skips the chat template, so it takes no --system");
  }
  const std::string text =
      arguments.prompt == batch::kStandardStream ? read_text(arguments.prompt) : arguments.prompt;
  const std::string adapter = only_adapter(model.options.lora_modules, "generate");
  Engine engine(model.name, model.options);
  const Request raw{.prompt = text, .params = arguments.chat.params, .lora = adapter};
  const FinishDetail finish = arguments.raw
                                  ? stream_answer(engine, raw, {}, console).finish
                                  : Talk(engine, adapter, arguments.chat, console).say(text);
  return finish == FinishDetail::cancelled ? kFailed : kSucceeded;
}

int run_chat(const ModelArguments& model, const ChatArguments& arguments, Console& console) {
  const std::string adapter = only_adapter(model.options.lora_modules, "chat");
  // Early, so that what is pasted while the model loads is kept whole too.
  std::optional<LineEditor> editor;
  if (::isatty(STDIN_FILENO) == 1) editor.emplace();
  Engine engine(model.name, model.options);
  Talk talk(engine, adapter, arguments, console);
  if (editor)
    console.say("Ctrl-C stops an answer, /help lists the commands, /bye or Ctrl-D leaves.");

  int status = kSucceeded;
  while (true) {
    // A Ctrl-C that just misses the end of an answer must not end the chat.
    std::optional<InterruptWatch> watch;
    if (editor) watch.emplace();
    const std::optional<std::string> line = editor ? editor->read() : read_piped_line();
    try {
      if (!line || !obey(*line, editor.has_value(), talk, console)) return status;
    } catch (const Error& error) {
      const bool too_long = error.kind() == ErrorKind::context_length_exceeded;
      if (!too_long && error.kind() != ErrorKind::invalid_argument) throw;
      console.complain(fmt::format("{}{}", error.what(), too_long ? " (/clear starts again)" : ""));
      status = kFailed;
    }
  }
}

}  // namespace paceline::cli
