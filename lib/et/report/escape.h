#pragma once

#include <string>
#include <string_view>

// These functions turn any bytes into one line of valid UTF-8 with no markup in the target format.
namespace et {

// Escapes for XML or HTML, inside an element or a quoted attribute.
std::string ForXml(std::string_view text);
// Wraps the text in backticks, so that GitHub finds no link, mention or table cell in it.
std::string ForMarkdown(std::string_view text);
// These escape the message and a property value, respectively, of a GitHub workflow command.
std::string ForAnnotation(std::string_view text);
std::string ForAnnotationProperty(std::string_view text);

}  // namespace et
