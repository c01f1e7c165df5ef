#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "chat/reply.h"
#include "paceline/engine.h"

// The engine's output as dictionaries, from which paceline/_requests.py makes the public classes.

namespace paceline::python {

/// Ill-formed UTF-8 becomes U+FFFD.
nanobind::str to_str(std::string_view bytes);

nanobind::dict to_dict(const Piece& piece, const Tokenizer& tokenizer);
nanobind::dict to_dict(const Result& result, const Tokenizer& tokenizer,
                       const chat::ReplyRules& rules);
nanobind::dict to_dict(const EngineStats& stats);

}  // namespace paceline::python
