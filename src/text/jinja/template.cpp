#include "text/jinja/template.h"

#include "support/unicode.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"

namespace paceline::jinja {

Template::Template(std::string_view source) {
  int line = 1;
  try {
    if (source.size() > kMaxSourceBytes) {
      reject("the template has {} bytes, and the limit is {}", source.size(), kMaxSourceBytes);
    }
    require_utf8(source, "the template");
    body_ = parse(source, line);
  } catch (const Error& error) {
    reject("line {}: {}", line, error.what());
  }
}

MarkedText Template::render(const Variables& variables, std::time_t now) const {
  Interpreter interpreter(variables, now);
  try {
    return interpreter.render(body_);
  } catch (const Error& error) {
    reject("line {}: {}", interpreter.line(), error.what());
  }
}

}  // namespace paceline::jinja
