#pragma once

#include <ATen/record_function.h>

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace et {

// Renames labels (nodes with no schema, such as record_function ranges) in an anonymized trace.
// PyTorch's own keep their names. Others become name_N, plus any prefix or suffix that tells the
// trace reader their kind.
class LabelNames {
 public:
  const std::string& Rename(std::string_view name, at::RecordScope scope);

 private:
  std::string Choose(std::string_view name, at::RecordScope scope);
  std::string Number(std::string_view name);

  std::map<std::pair<std::string, at::RecordScope>, std::string> chosen_;
  std::map<std::string, std::size_t> numbers_;
};

}  // namespace et
