#pragma once

#include <ATen/record_function.h>

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace et {

// Chooses the names of labels in an anonymized trace. PyTorch's own labels keep their names. Any
// other becomes name_N, and keeps only a prefix or suffix by which the trace reader knows its kind.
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
