#include "et/report/escape.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "et/base/text.h"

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

}  // namespace

std::string ForXml(std::string_view text) {
  return Replaced(Printable(text),
                  {{'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}, {'\'', "&#39;"}});
}

std::string ForMarkdown(std::string_view text) {
  // A pipe would end a table's cell, and outside a table a backslash does not escape it.
  const std::string code = Replaced(Printable(text), {{'|', "\\x7c"}});
  if (code.empty()) return "";
  // A span ends only at as many backticks as began it, and drops one space at each end.
  std::string fence = "`";
  while (Contains(code, fence)) fence += '`';
  const std::string pad = fence.size() > 1 ? " " : "";
  return fence + pad + code + pad + fence;
}

std::string ForAnnotation(std::string_view text) {
  return Replaced(Printable(text), {{'%', "%25"}});
}

std::string ForAnnotationProperty(std::string_view text) {
  return Replaced(ForAnnotation(text), {{':', "%3A"}, {',', "%2C"}});
}

}  // namespace et
