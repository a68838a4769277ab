#pragma once

#include <map>
#include <string>

#include "et/evidence/storage_flow.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

namespace et {

// Signs of kernels that ran outside the dispatcher, and so left no node. Each node keeps its first
// sign, unless a later one is certain.
struct HiddenWork : std::map<NodeIndex, WorkEvidence> {
  // A sign is certain only in a custom function, a library's operator or an optimizer's step.
  void Add(NodeIndex node, bool is_certain, const std::string& message) {
    using enum WorkEvidence::Kind;
    const WorkEvidence sign{.kind = is_certain ? kHiddenKernel : kSuspectedKernel,
                            .message = message};
    WorkEvidence& kept = try_emplace(node, sign).first->second;
    if (is_certain && kept.kind != kHiddenKernel) kept = sign;
  }
};

HiddenWork FindHiddenWork(const Program& program);

// Its parts.
void FindUnwrittenBuffers(const Program& program, const StorageFlow& flow, HiddenWork& found);
void FindIgnoredInputs(const Program& program, const StorageFlow& flow, HiddenWork& found);
void FindIdleOptimizers(const Program& program, const StorageFlow& flow, HiddenWork& found);

}  // namespace et
