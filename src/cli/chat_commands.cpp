#include <fmt/core.h>
#include <unistd.h>

#include <iostream>

#include "batch/stream.h"
#include "chat/prepare.h"
#include "cli/commands.h"
#include "cli/figures.h"
#include "cli/interrupt.h"
#include "cli/text_input.h"

namespace paceline::cli {
namespace {

Chat new_chat(const ChatArguments& arguments) {
  Chat chat;
  if (arguments.system) chat.messages.push_back({.role = "system", .content = *arguments.system});
  return chat;
}

/// As the server would fit it, so that `--system` and `--reasoning-effort none` work everywhere.
Request fitted_request(Chat chat, SamplingParams params, const chat::Dialect& dialect) {
  chat::prepare(dialect, chat, params);
  return {.prompt = std::move(chat), .params = std::move(params)};
}

/// Prints an answer as it comes, and then its speed. Ctrl-C ends it early.
Choice stream_answer(Engine& engine, const Request& request, Console& console) {
  const InterruptWatch watch;
  batch::OutputStream output(batch::kStandardStream);
  const Stopwatch stopwatch;
  AnswerTiming timing;
  RequestHandle handle = engine.submit(request);
  while (const std::optional<Piece> piece = handle.read()) {
    if (timing.first_tokens == 0) {
      timing = {.first_seconds = stopwatch.seconds(), .first_tokens = std::ssize(piece->token_ids)};
    }
    output.write_text(piece->text);
    if (InterruptWatch::interrupted()) handle.cancel();
  }
  timing.seconds = stopwatch.seconds();
  output.write("\n");

  const Result& result = handle.result();
  if (!result.error.empty()) throw Error(ErrorKind::device, result.error);
  console.say(describe_answer(result, timing));
  return result.choices.front();
}

/// The next line that is not blank; none at the end of the input.
std::optional<std::string> read_turn(bool interactive) {
  std::string line;
  while (line.find_first_not_of(" \t") == std::string::npos) {
    if (interactive) std::cerr << "\n> ";
    if (!std::getline(std::cin, line)) return std::nullopt;
    if (line.starts_with(batch::kByteOrderMark)) line.erase(0, batch::kByteOrderMark.size());
    if (line.ends_with('\r')) line.pop_back();
  }
  return line;
}

/// A turn that fails is forgotten, so that the conversation can go on. Returns whether it worked.
bool take_turn(Engine& engine, const chat::Dialect& dialect, Chat& chat, std::string message,
               const SamplingParams& params, Console& console) {
  chat.messages.push_back({.role = "user", .content = std::move(message)});
  try {
    Choice answer = stream_answer(engine, fitted_request(chat, params, dialect), console);
    chat.messages.push_back({.role = "assistant", .content = std::move(answer.text)});
    return true;
  } catch (const Error& error) {
    const bool too_long = error.kind() == ErrorKind::context_length_exceeded;
    if (!too_long && error.kind() != ErrorKind::invalid_argument) throw;
    console.complain(fmt::format("{}{}", error.what(), too_long ? " (/clear starts again)" : ""));
    chat.messages.pop_back();
    return false;
  }
}

}  // namespace

int run_generate(const ModelArguments& model, const GenerateArguments& arguments,
                 Console& console) {
  const std::string text =
      arguments.prompt == batch::kStandardStream ? read_text(arguments.prompt) : arguments.prompt;
  Engine engine(model.name, model.options);
  Request request{.prompt = text, .params = arguments.chat.params};
  if (!arguments.raw) {
    Chat chat = new_chat(arguments.chat);
    chat.messages.push_back({.role = "user", .content = text});
    request = fitted_request(std::move(chat), request.params, chat::Dialect(engine.tokenizer()));
  }
  const Choice answer = stream_answer(engine, request, console);
  return answer.finish == FinishDetail::cancelled ? kFailed : kSucceeded;
}

int run_chat(const ModelArguments& model, const ChatArguments& arguments, Console& console) {
  Engine engine(model.name, model.options);
  const chat::Dialect dialect(engine.tokenizer());
  const bool interactive = ::isatty(STDIN_FILENO) == 1;
  if (interactive)
    console.say("Ctrl-C stops an answer, /clear starts again, /exit or Ctrl-D leaves.");

  Chat chat = new_chat(arguments);
  int status = kSucceeded;
  while (std::optional<std::string> line = read_turn(interactive)) {
    if (*line == "/exit") break;
    if (*line == "/clear") {
      chat = new_chat(arguments);
    } else if (!take_turn(engine, dialect, chat, std::move(*line), arguments.params, console)) {
      status = kFailed;
    }
  }
  return status;
}

}  // namespace paceline::cli
