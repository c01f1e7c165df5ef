#include "grammar/string_formats.h"

#include <fmt/core.h>

namespace paceline::grammar {
namespace {

std::string date_regex() {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  return R"((([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])-)"
         R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
         R"(|(\d\d)" +
         fourth + "|" + fourth + "00)-02-29)";
}

std::string ipv6_regex(const std::string& ipv4) {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int most) {
    return most == 0 ? "" : fmt::format("({0}(:{0}){{0,{1}}})?", group, most - 1);
  };
  std::string regex =
      fmt::format("({0}:){{7}}{0}|::([fF]{{4}}:)?{1}|::{2}", group, ipv4, groups(7));
  for (int before = 1; before <= 7; ++before) {
    regex += fmt::format("|({}:){{{}}}:{}", group, before, groups(7 - before));
  }
  return regex;
}

constexpr std::string_view kUriCharacter = R"([\w.~!$&'()*+,;=-]|%[0-9a-fA-F]{2})";

std::string uri_regex() {
  return fmt::format(
      R"([a-zA-Z][a-zA-Z0-9+.-]*:(//(({0}|:)*@)?({0})+(:\d{{1,5}})?(/({0}|[:@/])*)?|)"
      R"((///|/)?({0}|[:@])({0}|[:@/])*)(\?({0}|[:@/?])*)?(#({0}|[:@/?])*)?)",
      kUriCharacter);
}

std::string uri_reference_regex() {
  return fmt::format(R"({1}|/?(({0}|@)+(/({0}|[:@/])*)?)?(\?({0}|[:@/?])*)?(#({0}|[:@/?])*)?)",
                     kUriCharacter, uri_regex());
}

/// Regexes with groups one deep, and classes whose ranges are the common ones.
std::string regex_regex() {
  const std::string escape = R"(\\[dDwWsS.*+?^$|/\\(){}\[\]])";
  const std::string atom = fmt::format(
      R"([\w .,:;@/#%&=<>!'"~-]|{0}|\[\^?([\w .,:;@/#%+]|a-z|A-Z|0-9|a-f|A-F|1-9|{0})+-?\])",
      escape);
  const std::string count = R"(([*+?]|\{\d\d?,?\}|\{\d,[1-9]\d\})?)";
  return fmt::format(R"((({0}|\((({0}){1}|\|)*\)){1}|[|^$])*)", atom, count);
}

std::optional<std::string> regex_of_format(std::string_view format) {
  std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?)"
                     R"((Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  std::string ipv4 = octet + R"((\.)" + octet + "){3}";
  const std::string label = "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*";
  std::string pointer = "(/([^/~]|~[01])*)*";
  const std::string atom = R"([\w!#$%&'*+/=?^`{|}~-]+)";

  if (format == "date") return date_regex();
  if (format == "time") return time;
  if (format == "date-time") return date_regex() + "T" + time;
  if (format == "duration") {
    return R"((?!P$)(?!.*T$)P(\d+W|(\d+Y)?(\d+M)?(\d+D)?(T(\d+H)?(\d+M)?(\d+S)?)?))";
  }
  if (format == "email" || format == "idn-email")
    return fmt::format(R"({0}(\.{0})*@({1}\.)+[a-zA-Z]{{2,}})", atom, label);
  if (format == "ipv4") return ipv4;
  if (format == "ipv6") return ipv6_regex(ipv4);
  if (format == "uri" || format == "iri") return uri_regex();
  if (format == "uri-reference" || format == "iri-reference") return uri_reference_regex();
  if (format == "uri-template") return R"(([\w.~!$&()*+,;=:@/?#-]|\{[+#./;?&]?\w+(,\w+)*\})*)";
  if (format == "json-pointer") return pointer;
  if (format == "relative-json-pointer") return R"((0|[1-9]\d{0,8})(#|)" + pointer + ")";
  if (format == "regex") return regex_regex();
  if (format == "uuid") return "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
  if (format == "uuid4")
    return "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}";
  return std::nullopt;
}

}  // namespace

std::optional<StringFormat> find_format(std::string_view name) {
  if (name == "hostname" || name == "idn-hostname") {
    // Two dashes in a row may be taken for Punycode, which has rules of its own.
    return {{R"((?!.*--)([a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?(\.(?!$)|$))+)", 253}};
  }
  const std::optional<std::string> regex = regex_of_format(name);
  return regex ? std::optional(StringFormat{*regex}) : std::nullopt;
}

}  // namespace paceline::grammar
