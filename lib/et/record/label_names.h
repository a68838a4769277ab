#pragma once

#include <ATen/record_function.h>

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace et {

// The names of labels in an anonymized trace. One stays only if it is on a list of PyTorch's own.
// Any other becomes a number, with the start or end by which a reader knows its kind.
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
