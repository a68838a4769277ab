#ifndef ET_PROGRAM_UNSEEN_CODE_H_
#define ET_PROGRAM_UNSEEN_CODE_H_

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "et/base/limits.h"
#include "et/program/trace_editor.h"
#include "et/trace/notes.h"
#include "et/trace/saved_graph.h"

namespace et {

struct RankProgram;

// Which of the job's own code may run.
struct CodeOptions {
  bool trusts_code = false;         // Triton sources among the resources.
  std::set<std::string> functions;  // Autograd functions, as "module:name".
  Limits limits;
};

// Puts operators in the place of what ran outside the dispatcher, as far as that is known: compiled
// graphs, autograd functions, Triton kernels and well-known fused kernels. `faults` gets the
// reason for each label that stays as it is, though the recorder noted it.
Trace AddUnseenCode(Trace trace, const Notes* notes,
                    const std::optional<std::filesystem::path>& resources,
                    const CodeOptions& options, std::map<NodeId, std::string>& faults);

// The noted functions in `modules` that do work which their operators do not show.
std::set<std::string> FindFunctionsToCall(const RankProgram& program,
                                          const std::vector<std::string>& modules);

// Its parts.
// The error says why the graph cannot stand for the call.
Status AddCompiledGraph(TraceEditor& editor, NodeIndex label, const SavedGraph& graph);
struct FunctionCall {
  NodeIndex label = kNoNode;  // Autograd's.
  NodeIndex results = kNoNode;
  const CodeNote* note = nullptr;
};
// Supersedes what ran inside the calls that can be made again.
std::vector<FunctionCall> ClaimFunctionCalls(TraceEditor& editor, const Notes& notes,
                                             const std::set<std::string>& wanted);
void AddFunctionCall(TraceEditor& editor, const FunctionCall& call);
void AddTritonKernels(TraceEditor& editor, const Notes* notes,
                      const std::filesystem::path& resources);
bool MayHaveEquivalent(const Node& node);
void AddEquivalents(TraceEditor& editor);

// The defined tensors among `values`, with the storages that they have at the node `at`.
std::vector<RecordedTensor> TensorsAt(const TraceEditor& editor, std::span<const Value> values,
                                      NodeIndex at);
const CodeNote* CodeNoteOf(const Notes* notes, const Node& node);

}  // namespace et

#endif  // ET_PROGRAM_UNSEEN_CODE_H_
