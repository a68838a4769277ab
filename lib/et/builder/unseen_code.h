#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "et/base/limits.h"
#include "et/builder/builder.h"
#include "et/trace/notes.h"
#include "et/trace/saved_graph.h"

namespace et {

// Puts operators in the place of what ran outside the dispatcher, as far as that is known: compiled
// graphs, Triton kernels, well-known fused kernels, and the autograd `functions`, each given as
// "module:name".
void AddUnseenCode(Builder& builder, const Notes* notes,
                   const std::optional<std::filesystem::path>& resources,
                   const CodeOptions& options, const std::set<std::string>& functions);

// The noted functions in `modules` that do work which their operators do not show.
std::set<std::string> FindFunctionsToCall(const Program& program, const Notes& notes,
                                          const std::vector<std::string>& modules);

// Its parts.
// The error says why the graph cannot stand for the call.
Status AddCompiledGraph(Builder& builder, NodeIndex label, const SavedGraph& graph);
struct FunctionCall {
  NodeIndex label = kNoNode;  // Autograd's.
  NodeIndex results = kNoNode;
  const CodeNote* note = nullptr;
};
// Supersedes what ran inside the calls that can be made again.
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
