#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "et/builder/unseen_code.h"
#include "et/ops/added_ops.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"

namespace et {
namespace {

std::string FullName(const CodeNote& note) { return note.module + ":" + note.name; }

// Pairs each autograd function's label with the label in which the recorder lists the call's
// tensors. The latter is a forward call's next sibling, or a backward call's last child.
std::vector<FunctionCall> ListFunctionCalls(NodeSpan nodes, const CallTree& tree,
                                            const Notes& notes) {
  std::vector<FunctionCall> calls;
  for (NodeIndex index = 0; index < std::ssize(nodes); ++index) {
    const CodeNote* const note = CodeNoteOf(&notes, nodes[index]);
    NodeIndex label = tree.parent(index);
    if (note == nullptr || !IsResultsLabel(nodes[index]) || label == kNoNode) continue;
    if (note->kind == CodeNote::Kind::kFunction) {
      const auto siblings = tree.children(label);
      const auto own = std::ranges::lower_bound(siblings, index);
      label = own != siblings.begin() ? *std::prev(own) : label;
    }
    const std::string_view name = std::string_view(note->name).substr(note->name.rfind('.') + 1);
    if (IsLabel(nodes[label]) && nodes[label].name.starts_with(name)) {
      calls.push_back({label, index, note});
    }
  }
  return calls;
}

// `imported` is an argument of --import: a package name or a .py file.
bool IsInModule(const std::string& module, const std::string& imported) {
  const std::string name =
      imported.ends_with(".py") ? std::filesystem::path(imported).stem().string() : imported;
  return module == name || module.starts_with(name + ".");
}

}  // namespace

std::set<std::string> FindFunctionsToCall(const Program& program, const Notes& notes,
                                          const std::vector<std::string>& modules) {
  // A function is also called if it spends more than this share of the recording outside operators.
  constexpr double kLeastShare = 0.02;
  std::unordered_map<std::int64_t, double> gaps_us;
  for (const GapNote& gap : notes.gaps) gaps_us[gap.op] += gap.us;
  const auto hides_work = [&](NodeIndex index) {
    return program.hidden_work.contains(index) || IsUnseenCode(program.nodes[index]);
  };
  std::map<std::string, double> unseen_us;
  std::set<std::string> functions;
  for (const FunctionCall& call : ListFunctionCalls(program.nodes, program.tree, notes)) {
    const auto holds = [&](const std::string& name) { return IsInModule(call.note->module, name); };
    if (std::ranges::none_of(modules, holds) || program.tree.IsTall(call.label)) continue;
    double& us = unseen_us[FullName(*call.note)];
    us += gaps_us[program.nodes[call.label].record_id];
    if (us > kLeastShare * notes.recorded_us || hides_work(call.label) ||
        std::ranges::any_of(program.tree.descendants(call.label), hides_work)) {
      functions.insert(FullName(*call.note));
    }
  }
  return functions;
}

std::vector<FunctionCall> ClaimFunctionCalls(Builder& builder, const Notes& notes,
                                             const std::set<std::string>& wanted) {
  if (wanted.empty()) return {};
  const std::vector<Node>& nodes = builder.nodes();
  const CallTree& tree = builder.tree();
  std::vector<FunctionCall> calls = ListFunctionCalls(nodes, tree, notes);
  const auto forward_of = [&](const FunctionCall& call) {
    return call.note->kind == CodeNote::Kind::kBackward ? call.note->link
                                                        : nodes[call.results].record_id;
  };
  // A function that issues collectives cannot be called, because it would use the job's process
  // groups. A forward call and its backward call need each other, so exclude both or neither.
  std::unordered_set<std::int64_t> left_alone;
  for (const FunctionCall& call : calls) {
    if (!wanted.contains(FullName(*call.note)) || tree.IsTall(call.label) ||
        std::cmp_greater(call.note->inputs, CountTensors(nodes[call.results].inputs)) ||
        call.note->inputs < 0 ||
        std::ranges::any_of(
            tree.descendants(call.label),
            [&](NodeIndex inner) { return IsC10dOperator(nodes[inner]); })) {
      left_alone.insert(forward_of(call));
    }
  }
  std::ranges::sort(calls, {}, &FunctionCall::label);  // Outer calls come before nested ones.
  std::vector<FunctionCall> claimed;
  std::unordered_set<std::int64_t> forwards;
  for (const FunctionCall& call : calls) {
    if (left_alone.contains(forward_of(call)) ||
        builder.StandingOf(call.label) != Standing::kRecorded ||
        (call.note->kind == CodeNote::Kind::kBackward && !forwards.contains(forward_of(call)))) {
      continue;
    }
    forwards.insert(forward_of(call));
    builder.SupersedeInside(call.label);
    builder.Set(call.label, Standing::kDescribed);
    claimed.push_back(call);
  }
  return claimed;
}

void AddFunctionCall(Builder& builder, const FunctionCall& call) {
  const Node& label = builder.nodes()[call.label];
  std::vector<RecordedTensor> tensors =
      TensorsAt(builder, builder.nodes()[call.results].inputs, call.results);
  const std::size_t inputs = std::min<std::size_t>(call.note->inputs, tensors.size());
  std::vector<Access> accesses(inputs, Access::kRead);
  for (const std::int64_t input : call.note->mutated) {
    if (input >= 0 && input < std::ssize(accesses)) accesses[input] = Access::kUpdate;
  }
  Node node =
      builder.MakeCall(kFunctionOp, label.name, call.note->record, std::span(tensors).first(inputs),
                       accesses, std::span(tensors).subspan(inputs));
  node.record_id = label.record_id;
  builder.Add({call.label}, {node});
}

}  // namespace et
