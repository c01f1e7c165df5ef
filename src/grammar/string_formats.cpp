#include "grammar/string_formats.h"

#include <fmt/core.h>

#include <algorithm>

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

std::string uri_regex() {
  const std::string plain = R"([\w.~!$&'()*+,;=-]|%[0-9a-fA-F]{2})";
  return fmt::format(
      R"([a-zA-Z][a-zA-Z0-9+.-]*:(//(({0}|:)*@)?({0})+(:\d{{1,5}})?(/({0}|[:@/])*)?|)"
      R"((///|/)?({0}|[:@])({0}|[:@/])*)(\?({0}|[:@/?])*)?(#({0}|[:@/?])*)?)",
      plain);
}

}  // namespace

std::optional<std::string> regex_of_format(std::string_view format) {
  const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?)"
                           R"((Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = octet + R"((\.)" + octet + "){3}";
  const std::string label = "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*";
  const std::string atom = R"([\w!#$%&'*+/=?^`{|}~-]+)";

  if (format == "date") return date_regex();
  if (format == "time") return time;
  if (format == "date-time") return date_regex() + "T" + time;
  if (format == "duration") {
    return R"((?!P$)(?!.*T$)P(\d+W|(\d+Y)?(\d+M)?(\d+D)?(T(\d+H)?(\d+M)?(\d+S)?)?))";
  }
  if (format == "email") return fmt::format(R"({0}(\.{0})*@({1}\.)+[a-zA-Z]{{2,}})", atom, label);
  if (format == "hostname") {
    return fmt::format(R"((?!.*[^.]{{64}})(?!.{{254}}){0}(\.{0})*)", label);
  }
  if (format == "ipv4") return ipv4;
  if (format == "ipv6") return ipv6_regex(ipv4);
  if (format == "uri") return uri_regex();
  if (format == "uuid") return "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
  if (format == "uuid4")
    return "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}";
  return std::nullopt;
}

bool is_annotating_format(std::string_view format) {
  constexpr std::string_view kFormats[] = {"password", "binary", "path", "float",
                                           "double",   "int32",  "int64"};
  return std::ranges::count(kFormats, format) > 0;
}

}  // namespace paceline::grammar
