#pragma once

#include <vector>

#include "et/job/job.h"

namespace et {

// The ranks that sends and receives link.
struct Stages {
  int count = 0;
  bool is_pipeline = false;  // Otherwise they are a ring, as in context parallelism.
  // For each group, whether one of its ranks sends to another. A stage that ends early waits in
  // such a group, as for the gradients' norm, until the pipeline has drained.
  std::vector<bool> is_across;
};

Stages FindStages(const Job& job, const JobMatch& match);

}  // namespace et
