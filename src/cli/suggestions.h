#pragma once

#include <string>

#include "cli/command_table.h"

// What to add to a complaint about a word that is not known. Each starts with "; ", or is empty.

namespace paceline::cli {

std::string suggest_command(const std::string& word, const Commands& commands);
std::string suggest_flag(const std::string& word, const Command& command, const Commands& commands);

}  // namespace paceline::cli
