#include "et/calls/call_records.h"

#include "et/ops/comm_ops.h"

namespace et {
namespace {

using enum CollectiveKind;

// Arguments are found by name, since their positions differ between PyTorch versions.
RecordedCall StartCall(const Node& node, CollectiveKind kind) {
  RecordedCall call{.collective = {.node = node.id, .kind = kind}};
  call.collective.in_splits = node.Argument("input_split_sizes").integers();
  call.collective.out_splits = node.Argument("output_split_sizes").integers();
  return call;
}

}  // namespace

std::optional<RecordedCall> ReadC10dOperator(const Node& node) {
  const auto found = FindC10dOperator(node.name);
  if (!found || node.schema == nullptr) return std::nullopt;
  const auto& [kind, form] = *found;
  RecordedCall call = StartCall(node, kind);
  call.SetBuffers(TensorsOf(node.Argument(form.inputs)), TensorsOf(node.Argument(form.outputs)));
  Collective& collective = call.collective;
  if (IsRooted(kind)) collective.root = AsRank(node.Argument("root_rank")).value_or(-1);
  if (kind == kSend) collective.peer = AsRank(node.Argument("dst")).value_or(-1);
  if (kind == kRecv) collective.peer = AsRank(node.Argument("src")).value_or(-1);
  collective.tag = static_cast<int>(node.Argument("tag").integer().value_or(0));
  std::optional<bool> is_async = node.Argument("async_op").boolean();
  if (!is_async) is_async = node.Argument("asyncOp").boolean();
  call.blocks = is_async ? Fact<bool>{!*is_async, Source::kRecorded} : Fact<bool>{IsBarrier(kind)};
  return call;
}

std::optional<RecordedCall> ReadFunctionalCollective(const Node& node) {
  const std::optional<CollectiveKind> found = FindFunctionalCollective(node.name);
  if (!found || node.inputs.empty()) return std::nullopt;
  const CollectiveKind kind = *found;
  RecordedCall call = StartCall(node, kind);
  // A functional all_reduce or broadcast works in place on its output, a copy of its input.
  const TensorList outputs = TensorsOf(node.outputs);
  call.SetBuffers(IsInPlace(kind) ? outputs : TensorsOf(node.inputs.front()), outputs);
  if (IsRooted(kind)) call.collective.root = AsRank(node.Argument("src")).value_or(-1);
  AddFunctionalFacts(node, call.collective);
  return call;
}

void AddFunctionalFacts(const Node& wrapper, Collective& collective) {
  // A single-tensor functional collective calls the coalesced c10d operator. Report the plain kind.
  const std::optional<CollectiveKind> asked = FindFunctionalCollective(wrapper.name);
  if (asked && ToString(collective.kind) == std::string(ToString(*asked)) + "_coalesced") {
    collective.kind = *asked;
  }
  collective.reduction = ParseReduction(wrapper.Argument("reduce_op").text());
  RecordedGroup& group = collective.group;
  const Value& name = wrapper.Argument("group_name");
  if (group.name.empty() && name.is(Value::Kind::kString)) group.name = name.text();
  if (!group.size) group.size = AsRank(wrapper.Argument("group_size"));
}

}  // namespace et
