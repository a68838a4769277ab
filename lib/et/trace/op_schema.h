#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace et {

struct Parameter {
  std::string name;       // Empty for most results.
  std::string base_type;  // Without [], ? or alias annotations: Tensor, SymInt, ...
  int list_depth = 0;
  bool is_optional = false;     // The parameter as a whole may be None.
  bool items_optional = false;  // The list's items may be None: Tensor?[]
  bool is_alias = false;        // Tensor(a), Tensor(a!)
  bool is_written = false;      // Tensor(a!)
  bool is_keyword_only = false;

  bool is_out() const { return is_written && is_keyword_only; }
};

// An operator's signature, read without LibTorch from the op_schema that a trace records.
struct OpSchema {
  std::string name;      // aten::add
  std::string overload;  // Tensor
  std::vector<Parameter> arguments;
  std::vector<Parameter> returns;
  bool has_varargs = false;
  bool has_varreturns = false;
  std::string text;  // The whole schema string.

  std::optional<std::size_t> IndexOf(std::string_view argument) const;
  std::string FullName() const { return overload.empty() ? name : name + "." + overload; }
};

std::optional<OpSchema> ParseOpSchema(std::string_view text);

}  // namespace et
