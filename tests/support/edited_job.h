#pragma once

#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "et/base/files.h"

namespace et {

// Replaces every `from` within the first node whose text holds `marker`. With no marker it
// replaces the first `from` in the file, and with no `from` either, the whole file.
struct Edit {
  std::string marker;
  std::string from;
  std::string to;
};

// A copy of a job's folder in which one rank's trace has been changed. An edit that finds nothing
// to replace fails the test.
class EditedJob {
 public:
  EditedJob(const std::filesystem::path& job, int rank, const std::vector<Edit>& edits);

  const std::filesystem::path& path() const { return folder_.path(); }
  const std::filesystem::path& edited_file() const { return edited_file_; }

 private:
  TemporaryFolder folder_;
  std::filesystem::path edited_file_;
};

// A seeded defect, and the finding that must reject it.
struct Defect {
  std::string name;
  std::string job;
  int rank = 0;
  std::vector<Edit> edits;
  std::string rule;
  bool is_tie = false;  // No rank is the odd one out, so the rank need only be involved.
};

inline std::ostream& operator<<(std::ostream& out, const Defect& defect) {
  return out << defect.name;
}

void ExpectRejected(const std::filesystem::path& job, const Defect& defect);

std::string Unzipped(const std::filesystem::path& file);

}  // namespace et
