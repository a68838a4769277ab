#pragma once

#include <string>
#include <string_view>

// Each function turns any bytes into one line of valid UTF-8 that its format cannot read as markup.
namespace et {

// For XML or HTML, inside an element or a quoted attribute.
std::string ForXml(std::string_view text);
// Wraps the text in backticks, so that GitHub finds no link, mention or table cell in it.
std::string ForMarkdown(std::string_view text);
// For a GitHub workflow command: its message, or the value of one of its properties.
std::string ForAnnotation(std::string_view text);
std::string ForAnnotationProperty(std::string_view text);

}  // namespace et
