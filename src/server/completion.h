#pragma once

#include <string>

#include "openai/call.h"
#include "server/visit.h"

namespace paceline::server {

/// Sees a call that generates through to its end, streamed or not. Returns at once.
void start_completion(Visit visit, openai::Endpoint endpoint, std::string body);

}  // namespace paceline::server
