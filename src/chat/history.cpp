#include "chat/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "chat/turn_writer.h"

namespace paceline::chat {
namespace {

using Turns = std::vector<Turn>;

/// Moves each turn that `belongs` to the one before it into that one.
template <class Test>
void join_turns(Turns& turns, std::string_view gap, const Test& belongs) {
  Turns joined;
  for (Turn& turn : turns) {
    if (joined.empty() || !belongs(joined.back(), turn)) {
      joined.push_back(std::move(turn));
      continue;
    }
    Turn& last = joined.back();
    append_text(last.content, gap, turn.content);
    append_text(last.reasoning, gap, turn.reasoning);
    last.calls.insert(last.calls.end(), turn.calls.begin(), turn.calls.end());
  }
  turns = std::move(joined);
}

/// A late one stays where it is, as the user's: at the front it would spoil the cached prefix.
void place_system_turns(Turns& turns, const TemplateTakes& takes) {
  if (takes.system && takes.later_systems) return;
  join_turns(turns, "\n\n",
             [](const Turn& a, const Turn& b) { return a.is_system() && b.is_system(); });
  if (!takes.system) {
    if (turns.size() > 1 && turns[0].is_system() && turns[1].role == "user") {
      append_text(turns[0].content, "\n\n", turns[1].content);
      turns.erase(turns.begin() + 1);
    }
    if (turns[0].is_system()) turns[0].role = "user";
  }
  for (std::size_t i = 1; i < turns.size(); ++i) {
    if (turns[i].is_system()) turns[i].role = "user";
  }
}

/// Gives each call a turn of its own, which its result follows.
void split_parallel_calls(Turns& turns) {
  Turns split;
  for (std::size_t at = 0; at < turns.size();) {
    split.push_back(std::move(turns[at++]));
    if (split.back().calls.size() < 2) continue;
    std::vector<ToolCall> calls = std::exchange(split.back().calls, {});
    std::multimap<std::string, Turn> results;
    for (; at < turns.size() && turns[at].role == "tool"; ++at) {
      results.emplace(std::string(turns[at].call_id), std::move(turns[at]));
    }
    for (ToolCall& call : calls) {
      if (&call != &calls.front()) split.push_back({.role = "assistant"});
      const auto result = results.lower_bound(call.id);
      const bool is_answered = result != results.end() && result->first == call.id;
      split.back().calls = {std::move(call)};
      if (is_answered) split.push_back(std::move(results.extract(result).mapped()));
    }
    for (auto& [id, result] : results) split.push_back(std::move(result));
  }
  turns = std::move(split);
}

/// Mistral's templates refuse an id that is not nine characters long, as no client's is.
void renumber_calls(Turns& turns) {
  constexpr std::size_t kCallIdSize = 9;
  std::map<std::string, std::string> numbered;
  const auto renumber = [&](std::string& id) {
    if (id.size() == kCallIdSize) return;
    id = numbered.emplace(id, fmt::format("call{:05}", numbered.size())).first->second;
  };
  for (Turn& turn : turns) {
    for (ToolCall& call : turn.calls) renumber(call.id);
    if (turn.role == "tool") renumber(turn.call_id);
  }
}

void move_text_out_of_calls(Turns& turns) {
  for (Turn& turn : turns) {
    if (!turn.calls.empty()) append_text(turn.reasoning, "\n\n", std::exchange(turn.content, {}));
  }
}

/// Many templates want turns to alternate, so results and a user's words after them make one turn.
void spell_out_results(Turns& turns) {
  // Without it, a small model makes the same call again.
  constexpr std::string_view kAfterResults =
      "That is the result. If it is enough, tell me the answer in plain words.";
  for (std::size_t i = 0; i < turns.size(); ++i) {
    if (turns[i].role != "tool") continue;
    turns[i].content = fmt::format("<tool_response>\n{}\n</tool_response>", turns[i].content);
    if (i + 1 == turns.size() || turns[i + 1].role == "assistant") {
      append_text(turns[i].content, "\n", kAfterResults);
    }
  }
  join_turns(turns, "\n", [](const Turn& a, const Turn& b) {
    return a.role == "tool" && (b.role == "tool" || b.role == "user");
  });
  for (Turn& turn : turns) {
    if (turn.role == "tool") turn = {.role = "user", .content = std::move(turn.content)};
  }
}

void fit_calls(Turns& turns, const TemplateTakes& takes) {
  if (!takes.parallel_calls) split_parallel_calls(turns);
  if (!takes.any_call_id) renumber_calls(turns);
  if (!takes.text_beside_calls) move_text_out_of_calls(turns);
  if (takes.user_after_result) return;
  join_turns(turns, "\n\n",
             [](const Turn& a, const Turn& b) { return a.role == "tool" && b.role == "user"; });
}

void fit_order(Turns& turns, const TemplateTakes& takes) {
  if (!takes.repeated_roles) {
    join_turns(turns, "\n\n",
               [](const Turn& a, const Turn& b) { return a.role == b.role && a.role != "tool"; });
  }
  const auto first = std::ranges::find_if_not(turns, &Turn::is_system);
  if (!takes.assistant_first && first != turns.end() && first->role == "assistant") {
    turns.insert(first, {.role = "user"});
  }
}

/// Templates that read reasoning keep that of the tool loop under way. This does so for the others.
void forget_finished_reasoning(Turns& turns) {
  const auto question = std::find_if(turns.rbegin(), turns.rend(),
                                     [](const Turn& turn) { return turn.role == "user"; });
  std::for_each(question, turns.rend(), [](Turn& turn) { turn.reasoning.clear(); });
}

bool is_empty_reply(const Turn& turn) {
  return turn.role == "assistant" && turn.content.empty() && turn.calls.empty();
}

}  // namespace

std::vector<Message> write_history(Turns turns, const Dialect& dialect, const HistoryPlan& plan) {
  const TemplateTakes& takes = dialect.takes;
  if (inlines_reasoning(dialect)) forget_finished_reasoning(turns);
  if (!takes.empty_reply) {
    const auto end = turns.end() - 1;  // The last may be a reply that is about to begin.
    turns.erase(std::remove_if(turns.begin(), end, is_empty_reply), end);
  }
  place_system_turns(turns, takes);
  if (plan.spells_results) spell_out_results(turns);
  fit_calls(turns, takes);
  fit_order(turns, takes);

  std::vector<Message> messages;
  messages.reserve(turns.size());
  for (Turn& turn : turns)
    messages.push_back(write_turn(std::move(turn), dialect, plan.spells_calls));
  return messages;
}

}  // namespace paceline::chat
