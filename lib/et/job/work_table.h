#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "et/base/source_location.h"
#include "et/ops/kernel.h"
#include "et/plan/plan.h"
#include "et/program/source_finder.h"

namespace et {

using Counts = std::map<std::string, std::int64_t>;

// The calls of one signature.
struct WorkEntry {
  std::int64_t count = 0;
  std::int64_t flops = 0;
  std::map<Kernel, std::int64_t> kernels;  // Of all the calls, with how often each runs.
  std::int64_t ns = 0;                     // Their price, which the gate works out to compare them.
  // Hashes of what runs before and after each. They tell a new call from the old ones of its
  // signature, wherever the code has moved.
  std::set<std::uint16_t> neighbours;
  // How many calls each place has with each of those. Baselines do not hold it.
  std::map<std::pair<SourceLocation, std::uint16_t>, std::int64_t> sources;

  bool operator==(const WorkEntry&) const = default;
};

using WorkEntries = std::map<std::string, WorkEntry>;

// What the gate weighs of one rank. Views are not in it.
struct WorkTable {
  bool is_on_gpu = false;
  WorkEntries priced;
  WorkEntries host_reads;
  WorkEntries unseen;       // Code whose inside the trace does not show.
  WorkEntries collectives;  // Only so that a change has its source.
  // The sizes that values decided, sorted, by the operator and its inputs.
  std::map<std::string, std::vector<std::int64_t>> data_sizes;

  bool operator==(const WorkTable&) const = default;
};

WorkTable TabulateWork(const Plan& plan, const SourceFinder& source_of);

}  // namespace et
