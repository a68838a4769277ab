#pragma once

#include <compare>
#include <string>

namespace et {

// Where in the job's code something happened. Any part may be unknown.
struct SourceLocation {
  std::string module;      // The nn.Module's path in the model. Empty for the model itself.
  std::string class_name;  // The nn.Module's class.
  std::string file;
  int line = 0;

  bool is_in_module() const { return !module.empty() || !class_name.empty(); }
  auto operator<=>(const SourceLocation&) const = default;
};

// "model.py:88 in layers.3.mlp (Mlp)".
std::string ToText(const SourceLocation& location);

}  // namespace et
