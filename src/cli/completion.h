#pragma once

#include <span>
#include <string>

#include "cli/command_table.h"

namespace paceline::cli {

/// The first argument with which a shell asks for completions.
inline constexpr std::string_view kCompleteCommand = "__complete";

/// Prints what a shell must run to ask this program for completions.
int run_completion(const std::string& shell);

/// Prints the ways to finish the line in COMP_LINE, as bash's `complete -C` wants them.
int complete_line(std::span<const char* const> arguments, const Commands& commands);

}  // namespace paceline::cli
