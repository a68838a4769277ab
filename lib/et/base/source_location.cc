#include "et/base/source_location.h"

#include <fmt/format.h>

namespace et {

std::string ToText(const SourceLocation& location) {
  std::string module = location.module + location.class_name;
  if (!location.module.empty() && !location.class_name.empty()) {
    module = fmt::format("{} ({})", location.module, location.class_name);
  }
  if (location.file.empty()) return module;
  return fmt::format("{}:{}{}{}", location.file, location.line, module.empty() ? "" : " in ",
                     module);
}

}  // namespace et
