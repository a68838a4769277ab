#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "et/base/finding.h"
#include "et/base/result.h"

namespace et {

// A trace's JSON text, split into nodes. Nodes are copied byte for byte, even broken ones, because
// parsing and rewriting a Trace would repair the faults that Reduce must preserve.
class SplitTrace {
 public:
  struct Node {
    std::size_t begin = 0;  // Offset in the text, including leading white space.
    std::size_t end = 0;
    std::optional<NodeId> id;
    std::string name;
    std::optional<std::size_t> parent;  // The recorded parent's index in nodes().
    std::size_t parent_digits = 0;      // Offset of the parent's id in the text; 0 if none.
  };

  explicit SplitTrace(std::string text);

  const std::vector<Node>& nodes() const { return nodes_; }  // In the file's order.

  // Returns the indices of the node's ancestors, nearest first. A cycle ends the list.
  std::vector<std::size_t> Ancestors(std::size_t node) const;

  // Returns the text with only the kept nodes. Orphans are reparented to the nearest kept ancestor.
  std::string Write(const std::vector<bool>& is_kept) const;

 private:
  std::string text_;
  std::vector<Node> nodes_;
};

struct ReduceOptions {
  std::optional<Rule> rule;  // The rule to reproduce; by default the most severe non-warning.
  int max_trials = 2000;
  // Checks the job at a path. It is called for the original, and then for each smaller candidate.
  std::function<Result<Findings>(const std::filesystem::path&)> findings_of;
};

struct ReducedFile {
  std::string name;
  std::int64_t nodes_before = 0;
  std::int64_t nodes_after = 0;
};

struct Reduced {
  Finding finding;  // The finding as the reduced job reports it.
  std::vector<ReducedFile> files;
  int trials = 0;
  bool ran_out_of_trials = false;
};

// Copies the job at `path` into the new or empty folder `output`, dropping as many nodes as it can.
// The copy must give the same finding (rule, subject, ranks and nodes), and no new kind of error.
// The folder appears whole or not at all.
Result<Reduced> Reduce(const std::filesystem::path& path, const std::filesystem::path& output,
                       const ReduceOptions& options);

}  // namespace et
