#pragma once

#include <string>
#include <string_view>

// Any bytes, as one line of valid UTF-8 that stays text in the format named.
namespace et {

// For HTML too, in an element or a quoted attribute.
std::string ForXml(std::string_view text);
// A whole code span, in which GitHub makes no link, mention or table cell.
std::string ForMarkdown(std::string_view text);
// For a GitHub workflow command: its message, or the value of one of its properties.
std::string ForAnnotation(std::string_view text);
std::string ForAnnotationProperty(std::string_view text);

}  // namespace et
