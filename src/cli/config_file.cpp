#include "cli/config_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "cli/suggestions.h"
#include "cli/text_input.h"
#include "support/error.h"
#include "support/unicode.h"

// CLI11 reads such files too, but cuts a quoted value at a '#', and knows no escapes.

namespace paceline::cli {
namespace {

class ConfigReader {
 public:
  ConfigReader(const std::string& path, const Command& command, const Commands& commands)
      : path_(path), command_(command), commands_(commands) {}

  Config read(const toml::table& file) {
    for (const auto& [key, value] : file) {
      if (!value.is_table()) read_shared(key, value);
    }
    for (const auto& [name, table] : file) {
      if (table.is_table()) read_section(name, *table.as_table());
    }
    return std::move(config_);
  }

 private:
  std::string place_of(const toml::key& key) const {
    return fmt::format("{}:{}: ", path_, key.source().begin.line);
  }

  [[noreturn]] void refuse(const toml::key& key, std::string_view complaint) const {
    fail(ErrorKind::invalid_argument, "{}{} {}", place_of(key), quote_for_error(key.str()),
         complaint);
  }

  static std::string flag_of(const toml::key& key) {
    std::string flag = fmt::format("--{}", key.str());
    std::ranges::replace(flag, '_', '-');
    return flag;
  }

  /// The key `x` also stands for a flag `--no-x`.
  static const Option* option_of(const toml::key& key, const Command& command) {
    const std::string flag = flag_of(key);
    const Option* option = command.find(flag);
    return option != nullptr ? option : command.find("--no" + flag.substr(1));
  }

  static bool takes(const Command& command, const toml::key& key) {
    return key.str() == "model" || (key.str() != "config" && option_of(key, command) != nullptr);
  }

  [[noreturn]] void refuse_unknown(const toml::key& key, const Command& command) const {
    if (key.str() == "config") refuse(key, "cannot be set here: one file does not read another");
    refuse(key, fmt::format("is not an option of {}{}", command.name,
                            suggest_flag(flag_of(key), command, commands_)));
  }

  void read_shared(const toml::key& key, const toml::node& value) {
    if (takes(command_, key)) return take(key, value);
    const auto has_it = [&](const Command& other) { return takes(other, key); };
    if (std::ranges::none_of(commands_, has_it)) refuse_unknown(key, command_);
  }

  void read_section(const toml::key& name, const toml::table& table) {
    const Command* owner = find_command(commands_, name.str());
    if (owner == nullptr) {
      refuse(name, "is not a command" + suggest_command(std::string(name.str()), commands_));
    }
    for (const auto& [key, value] : table) {
      if (!takes(*owner, key)) refuse_unknown(key, *owner);
      if (owner == &command_) take(key, value);
    }
  }

  void take(const toml::key& key, const toml::node& value) {
    if (key.str() == "model") {
      config_.models = texts_of(key, value);
      return;
    }
    const Option* option = option_of(key, command_);
    std::erase_if(config_.settings, [&](const Setting& old) { return old.option == option; });
    std::vector<std::string> values;
    if (option->is_flag()) {
      if (!value.is_boolean()) refuse(key, "must be true or false");
      const bool is_turned_round = option->long_name() != flag_of(key);
      if (value.as_boolean()->get() == is_turned_round) return;
      values.emplace_back();
    } else if (option->is_list) {
      values = texts_of(key, value);
    } else if (option->value == "LIST") {
      values = {fmt::format("{}", fmt::join(texts_of(key, value), ","))};
    } else {
      values = {text_of(key, value)};
    }
    config_.settings.push_back({option, std::move(values), place_of(key)});
  }

  std::vector<std::string> texts_of(const toml::key& key, const toml::node& value) const {
    if (!value.is_array()) return {text_of(key, value)};
    std::vector<std::string> texts;
    for (const toml::node& item : *value.as_array()) texts.push_back(text_of(key, item));
    return texts;
  }

  /// As it would be typed after the flag.
  std::string text_of(const toml::key& key, const toml::node& value) const {
    if (const auto* text = value.as_string()) {
      if (text->get().find('\0') != std::string::npos) refuse(key, "has a NUL in it");
      return text->get();
    }
    if (const auto* integer = value.as_integer()) return fmt::to_string(integer->get());
    if (const auto* number = value.as_floating_point()) return fmt::to_string(number->get());
    if (const auto* date = value.as_date()) return (std::ostringstream() << date->get()).str();
    refuse(key, "must be one string or number");
  }

  const std::string& path_;
  const Command& command_;
  const Commands& commands_;
  Config config_;
};

}  // namespace

Config read_config(const std::string& path, const Command& command, const Commands& commands) {
  try {
    return ConfigReader(path, command, commands).read(toml::parse(read_text(path)));
  } catch (const toml::parse_error& error) {
    fail(ErrorKind::invalid_argument, "{}:{}: expected TOML, as in key = \"value\". {}", path,
         error.source().begin.line, error.description());
  }
}

}  // namespace paceline::cli
