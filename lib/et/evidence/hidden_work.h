#pragma once

#include <map>
#include <string>

#include "et/evidence/storage_flow.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

namespace et {

// Maps a node to evidence that it ran a "hidden kernel": one that bypassed the dispatcher and left
// no node. A node keeps its first evidence, unless that is uncertain and later evidence is certain.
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

  // For a kernel outside all of those, the evidence goes on the operator that reads its result.
  // Outside the model, the "kernel" may only be code that loads a batch.
  void AddAtReader(NodeIndex reader, bool is_in_model, const std::string& message) {
    using enum WorkEvidence::Kind;
    try_emplace(reader, WorkEvidence{.kind = is_in_model ? kKernelInModule : kSuspectedKernel,
                                     .message = message});
  }
};

HiddenWork FindHiddenWork(const Program& program);

// FindHiddenWork runs these detectors, each of which has its own .cc file.
void FindUnwrittenBuffers(const Program& program, const StorageFlow& flow, HiddenWork& found);
void FindIgnoredInputs(const Program& program, const StorageFlow& flow, HiddenWork& found);
void FindIdleOptimizers(const Program& program, const StorageFlow& flow, HiddenWork& found);
void FindChangedStorages(const Program& program, const StorageFlow& flow, HiddenWork& found);

// Whether the notes place the node in a module's forward or backward pass. False for kNoNode.
bool IsInModel(const Program& program, NodeIndex node);

}  // namespace et
