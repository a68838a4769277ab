#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>

#include "et/base/descriptor.h"
#include "et/dry_run/results.h"

namespace et::dry_run {

// A file in which the ranks tell each other the shapes that they have worked out. Not thread-safe.
// A rank that cannot use the file works them all out itself.
class SharedResults {
 public:
  explicit SharedResults(const std::filesystem::path& file);

  std::optional<Results> Find(const std::string& signature);
  void Add(const std::string& signature, const Results& results) const;

 private:
  Descriptor file_;
  off_t read_bytes_ = 0;
  std::unordered_map<std::string, std::string> lines_;  // By the signature's hash.
};

}  // namespace et::dry_run
