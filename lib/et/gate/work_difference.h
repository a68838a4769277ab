#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "et/gate/change.h"
#include "et/job/work_table.h"

namespace et {

// What changed between two recordings of a rank's work.
struct WorkDifference {
  std::string machine;    // That priced both sides.
  bool is_priced = true;  // False if a side has calls without kernels, which the other lacks.
  std::int64_t ns_before = 0;
  std::int64_t ns_after = 0;  // As if the data had not changed.
  std::int64_t reads_before = 0;
  std::int64_t reads_after = 0;      // The same.
  std::int64_t flops_from_data = 0;  // How far other data moved them.
  bool data_differs = false;
  bool traffic_follows_data = false;

  // Where the most was added.
  std::optional<SourceLocation> cost_source;
  std::optional<SourceLocation> flops_source;
  std::optional<SourceLocation> reads_source;
  std::map<std::string, SourceLocation> collective_sources;  // By kind.

  Difference changes;  // What no figure says, and the details.
};

WorkDifference CompareWork(const WorkTable& old_work, const WorkTable& new_work,
                           double cost_tolerance);

}  // namespace et
