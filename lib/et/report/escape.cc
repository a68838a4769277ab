#include "et/report/escape.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <utility>

#include "et/base/text.h"
#include "et/summary/baseline_file.h"

namespace et {
namespace {

std::string Replaced(std::string_view text,
                     std::initializer_list<std::pair<char, std::string_view>> replacements) {
  std::string result;
  for (const char character : text) {
    const auto* found =
        std::ranges::find(replacements, character, &std::pair<char, std::string_view>::first);
    result += found != replacements.end() ? found->second : std::string_view(&character, 1);
  }
  return result;
}

// C1 controls, line separators, the marks that reorder text, and what XML forbids.
bool IsHazard(unsigned code) {
  return (code >= 0x80 && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

}  // namespace

std::string ForTerminal(std::string_view text) {
  const std::string valid = ValidUtf8(Printable(text));
  std::string result;
  for (std::size_t at = 0; at < valid.size();) {
    const auto lead = static_cast<unsigned char>(valid[at]);
    const auto length = static_cast<unsigned>(std::max(std::countl_one(lead), 1));
    unsigned code = lead & (0xffU >> length);
    for (unsigned i = 1; i < length; ++i) {
      code = (code << 6U) | (static_cast<unsigned char>(valid[at + i]) & 0x3fU);
    }
    result += IsHazard(code) ? fmt::format("\\u{:04x}", code) : valid.substr(at, length);
    at += length;
  }
  return result;
}

std::string ForXml(std::string_view text) {
  return Replaced(ForTerminal(text),
                  {{'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}, {'\'', "&#39;"}});
}

std::string ForMarkdown(std::string_view text) {
  // Inside a span no backslash escapes these two, so they are spelled as control characters are.
  const std::string code = Replaced(ForTerminal(text), {{'`', "\\x60"}, {'|', "\\x7c"}});
  return code.empty() ? "" : "`" + code + "`";
}

std::string ForAnnotation(std::string_view text) {
  return Replaced(ForTerminal(text), {{'%', "%25"}});
}

std::string ForAnnotationProperty(std::string_view text) {
  return Replaced(ForAnnotation(text), {{':', "%3A"}, {',', "%2C"}});
}

}  // namespace et
