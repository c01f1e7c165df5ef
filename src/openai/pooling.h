#pragma once

#include <optional>
#include <string>
#include <vector>

#include "openai/answer.h"
#include "openai/field.h"
#include "paceline/engine.h"

// OpenAI's embeddings, and the reranking of Cohere and vLLM.

namespace paceline::openai {

/// The most texts or documents in one call.
inline constexpr std::size_t kMaxPoolingInputs = 2048;

struct PoolingCall {
  Task task = Task::embed;
  std::optional<std::string> model;
  Request shared;                      ///< What its requests have in common, as a query.
  std::vector<Prompt> texts;           ///< To embed.
  std::vector<std::string> documents;  ///< To score.
  bool is_list = true;                 ///< Whether an error must say which input it is about.
  bool base64 = false;
  int top_n = 0;  ///< 0 is all.
  bool returns_documents = true;
  std::vector<std::string> unknown_fields;

  std::size_t size() const { return texts.size() + documents.size(); }
  Request request(std::size_t input) const;
  /// Throws the engine's Error, with the input's name in front.
  RequestHandle submit(std::size_t input, Engine& engine) const;
};

/// The task of one of the three paths, or none for any other.
std::optional<Task> pooling_task_at(std::string_view path);
/// The task that a body's fields suggest, if it has no prompt or messages.
std::optional<Task> pooling_task_of(const Field& body);

/// Throws Error, naming the field.
PoolingCall parse_pooling_call(Task task, const Json& body);
/// The whole answer, from a good result for each input.
Json pooling_response(const PoolingCall& call, const std::string& id, const std::string& model,
                      Results results);

}  // namespace paceline::openai
