#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "et/builder/build_program.h"
#include "et/builder/builder.h"
#include "et/trace/notes.h"
#include "et/trace/saved_graph.h"

namespace et {

// Adds operators for the code that ran outside the dispatcher, where that code is known: compiled
// graphs, Triton kernels, well-known fused kernels, and the autograd `functions`, each given as
// "module:name".
void AddUnseenCode(Builder& builder, const Notes* notes,
                   const std::optional<std::filesystem::path>& resources,
                   const CodeOptions& options, const std::set<std::string>& functions);

// The autograd functions in `modules` that do work which their recorded operators do not show.
std::set<std::string> FindFunctionsToCall(const Program& program, const Notes& notes,
                                          const std::vector<std::string>& modules);

// The rest of this header is the parts of AddUnseenCode.

// Fails, with the reason, if `graph` does not match the call recorded at `label`.
Status AddCompiledGraph(Builder& builder, NodeIndex label, const SavedGraph& graph);
struct FunctionCall {
  NodeIndex label = kNoNode;    // Autograd's label for the forward or backward call.
  NodeIndex results = kNoNode;  // The recorder's label that holds the call's tensors.
  const CodeNote* note = nullptr;
};
// Returns the `wanted` calls that a replay can make, and marks the nodes inside them as superseded.
std::vector<FunctionCall> ClaimFunctionCalls(Builder& builder, const Notes& notes,
                                             const std::set<std::string>& wanted);
void AddFunctionCall(Builder& builder, const FunctionCall& call);
void AddTritonKernels(Builder& builder, const Notes* notes, const std::filesystem::path& resources);
bool MayHaveEquivalent(const Node& node);
void AddEquivalents(Builder& builder);

// The defined tensors among `values`, with the storages that they have at the node `at`.
std::vector<RecordedTensor> TensorsAt(const Builder& builder, std::span<const Value> values,
                                      NodeIndex at);
const CodeNote* CodeNoteOf(const Notes* notes, const Node& node);

}  // namespace et
