#pragma once

#include <string>

#include "paceline/types.h"
#include "server/visit.h"

namespace paceline::server {

/// Sees a call that embeds or reranks through to its end. Returns at once.
void start_pooling(Visit visit, Task task, std::string body);

}  // namespace paceline::server
