#pragma once

#include <map>
#include <string>

#include "et/evidence/storage_flow.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

namespace et {

// Evidence of kernels that ran outside the dispatcher, and so left no node. Each node keeps its
// first piece of evidence, unless that is uncertain and a later one is certain.
struct HiddenWork : std::map<NodeIndex, WorkEvidence> {
  // Evidence can be certain only in a custom autograd function, an extension operator or an
  // optimizer step.
  void Add(NodeIndex node, bool is_certain, const std::string& message) {
    using enum WorkEvidence::Kind;
    const WorkEvidence sign{.kind = is_certain ? kHiddenKernel : kSuspectedKernel,
                            .message = message};
    WorkEvidence& kept = try_emplace(node, sign).first->second;
    if (is_certain && kept.kind != kHiddenKernel) kept = sign;
  }
};

HiddenWork FindHiddenWork(const Program& program);

// The detectors that FindHiddenWork runs from other files.
void FindUnwrittenBuffers(const Program& program, const StorageFlow& flow, HiddenWork& found);
void FindIgnoredInputs(const Program& program, const StorageFlow& flow, HiddenWork& found);
void FindIdleOptimizers(const Program& program, const StorageFlow& flow, HiddenWork& found);

}  // namespace et
