#include "et/program/unseen_code.h"

#include <algorithm>
#include <utility>

#include "et/base/text.h"
#include "et/ops/labels.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

// What a compiler ran to learn shapes, or to time its kernels, is no work of the job.
void DropCompilation(TraceEditor& editor) {
  for (const NodeIndex index : editor.tree().top_down()) {
    if (editor.StandingOf(index) == Standing::kRecorded &&
        IsCompilation(editor.trace().nodes[index])) {
      editor.SupersedeInside(index);
    }
  }
}

void AddCompiledGraphs(TraceEditor& editor, const Notes& notes, const Limits& limits,
                       std::map<NodeId, std::string>& faults) {
  std::map<std::int64_t, Result<SavedGraph>> graphs;
  for (const auto& [number, record] : notes.graphs) {
    graphs.emplace(number, ReadSavedGraph(record, limits));
  }
  for (NodeIndex index = 0; index < std::ssize(editor.trace().nodes); ++index) {
    const Node& node = editor.trace().nodes[index];
    if (editor.StandingOf(index) != Standing::kRecorded || !IsCompiledCode(node)) continue;
    if (!IsGraphCall(node)) {
      if (notes.has_all_graphs == true) {
        editor.Set(index, Standing::kDescribed);
      } else if (IsCompiledFrame(node) && (notes.has_all_graphs || !notes.graphs.empty())) {
        faults[node.id] = "the job may use a backend that the recorder does not follow";
      }
      continue;
    }
    const CodeNote* const note = CodeNoteOf(&notes, node);
    const auto found = note != nullptr ? graphs.find(note->link) : graphs.end();
    if (found == graphs.end()) continue;
    const Result<SavedGraph>& graph = found->second;
    Status added = graph.ok() ? Ok() : graph.error();
    if (added.ok() &&
        editor.node_count() + std::ssize(graph->tensors) + std::ssize(graph->operators) >
            limits.nodes) {
      added = TraceError(
          LimitText("with its graph there are more nodes", std::to_string(limits.nodes), "nodes"));
    }
    if (added.ok()) added = AddCompiledGraph(editor, index, *graph);
    if (!added.ok()) faults[node.id] = added.error().message;
  }
}

}  // namespace

std::vector<RecordedTensor> TensorsAt(const TraceEditor& editor, std::span<const Value> values,
                                      NodeIndex at) {
  std::vector<RecordedTensor> tensors;
  ForEachTensor(values, [&](const RecordedTensor& tensor) {
    if (tensor.is_defined()) tensors.push_back(editor.Renamed(tensor, at));
  });
  return tensors;
}

const CodeNote* CodeNoteOf(const Notes* notes, const Node& node) {
  if (notes == nullptr || node.record_id == 0 || node.schema != nullptr) return nullptr;
  const auto found = notes->code.find(node.record_id);
  return found != notes->code.end() ? &found->second : nullptr;
}

Trace AddUnseenCode(Trace trace, const Notes* notes,
                    const std::optional<std::filesystem::path>& resources,
                    const CodeOptions& options, std::map<NodeId, std::string>& faults) {
  const auto may_change = [&](const Node& node) {
    if (node.schema != nullptr) return !IsAten(node.name) && MayHaveEquivalent(node);
    return IsResultsLabel(node) || IsCompilation(node) || MayHaveEquivalent(node) ||
           (notes != nullptr && IsCompiledCode(node)) ||
           (options.trusts_code && IsTritonKernel(node));
  };
  if (!trace.is_whole || trace.findings.Has(Severity::kError) ||
      std::ranges::none_of(trace.nodes, may_change)) {
    return trace;
  }
  TraceEditor editor(trace);
  DropCompilation(editor);
  // Graphs rename storages, so they go before all else that is added.
  if (notes != nullptr) {
    const std::vector<FunctionCall> calls = ClaimFunctionCalls(editor, *notes, options.functions);
    AddCompiledGraphs(editor, *notes, options.limits, faults);
    for (const FunctionCall& call : calls) AddFunctionCall(editor, call);
  }
  if (options.trusts_code && resources) AddTritonKernels(editor, notes, *resources);
  AddEquivalents(editor);
  for (NodeIndex index = 0; index < std::ssize(trace.nodes); ++index) {
    if (IsResultsLabel(trace.nodes[index])) editor.Set(index, Standing::kSuperseded);
  }
  return std::move(editor).Finish();
}

}  // namespace et
