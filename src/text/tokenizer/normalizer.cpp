#include "text/tokenizer/normalizer.h"

#include <algorithm>

namespace paceline {
namespace {

bool is_ascii(char32_t code) { return code < 0x80; }
bool is_not_ascii(char32_t code) { return code >= 0x80; }

/// ASCII is normal in every form and joins nothing before it, so only the other runs need work,
/// each with the character before it.
MarkedText normalize(NormalForm form, const MarkedText& text) {
  const std::string_view source = text.str();
  MarkedText out;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = skip_forward(source, at, is_ascii)) < source.size();) {
    const std::size_t begin = at == 0 ? 0 : at - 1;
    at = skip_forward(source, at, is_not_ascii);
    const std::string_view run = source.substr(begin, at - begin);
    const std::string normal = to_normal_form(run, form);
    if (normal == run) continue;
    // What did not change keeps its own marks, for it may be the edge of a special token.
    const std::size_t kept = is_ascii(character_at(run, 0).code) && run[0] == normal[0] ? 1 : 0;
    out.append(text, done, begin + kept);
    out.append(std::string_view(normal).substr(kept), text.touches_user(begin + kept, at));
    done = at;
  }
  out.append(text, done, source.size());
  return out;
}

MarkedText normalize(const Normalizer::Lowercase& /*step*/, const MarkedText& text) {
  return text.map_characters(&append_lower);
}

MarkedText normalize(const Normalizer::Prepend& step, const MarkedText& text) {
  MarkedText out(text.empty() ? "" : step.prefix);
  out.append(text);
  return out;
}

MarkedText normalize(const Normalizer::Replace& step, const MarkedText& text) {
  MarkedText out;
  step.pattern.partition(text.str(), [&](std::size_t begin, std::size_t end, bool is_match) {
    if (is_match) {
      out.append(step.content, text.touches_user(begin, end));
    } else {
      out.append(text, begin, end);
    }
  });
  return out;
}

MarkedText normalize(const Normalizer::Strip& step, const MarkedText& text) {
  const std::size_t begin = step.left ? skip_forward(text.str(), 0, is_white_space) : 0;
  const std::size_t end =
      step.right ? skip_backward(text.str(), text.size(), is_white_space) : text.size();
  return text.slice(begin, std::max(begin, end));
}

MarkedText normalize(const Normalizer::Clean& /*step*/, const MarkedText& text) {
  return text.map_characters([](char32_t code, std::string& out) {
    const bool is_layout = code == '\t' || code == '\n' || code == '\r';
    if (code == 0xFFFD || (!is_layout && is_control(code))) return;
    append_utf8(is_white_space(code) ? ' ' : code, out);
  });
}

/// BERT's list, with its gap at U+2B820.
bool is_ideograph(char32_t code) {
  constexpr char32_t kRanges[][2] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                     {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                     {0x2F800, 0x2FA1F}};
  return code >= kRanges[0][0] && std::ranges::any_of(kRanges, [&](const auto& range) {
           return code >= range[0] && code <= range[1];
         });
}

MarkedText normalize(const Normalizer::SpaceIdeographs& /*step*/, const MarkedText& text) {
  return text.map_characters([](char32_t code, std::string& out) {
    if (is_ideograph(code)) out += ' ';
    append_utf8(code, out);
    if (is_ideograph(code)) out += ' ';
  });
}

MarkedText normalize(const Normalizer::DropNonspacingMarks& /*step*/, const MarkedText& text) {
  return text.map_characters([](char32_t code, std::string& out) {
    if (is_ascii(code) || !is_nonspacing_mark(code)) append_utf8(code, out);
  });
}

MarkedText normalize(const CharacterMap& map, const MarkedText& text) { return map.apply(text); }

}  // namespace

MarkedText Normalizer::apply(MarkedText text) const {
  for (const Step& step : steps) {
    text = std::visit([&](const auto& kind) { return normalize(kind, text); }, step);
  }
  return text;
}

}  // namespace paceline
