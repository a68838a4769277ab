#include "et/comm/c10d_calls.h"

#include <array>

#include "et/base/text.h"

namespace et {
namespace {

using enum CollectiveKind;

struct Form {
  std::string_view name;
  CollectiveKind kind;
  std::string_view inputs = "tensors";
  std::string_view outputs = {};
};

constexpr auto kC10dForms = std::to_array<Form>({
    {"allreduce_", kAllReduce},
    {"allreduce_coalesced_", kAllReduceCoalesced},
    {"broadcast_", kBroadcast},
    {"reduce_", kReduce},
    {"allgather_", kAllGather, "input_tensors", "output_tensors"},
    {"allgather_coalesced_", kAllGatherCoalesced, "input_list", "output_lists"},
    {"_allgather_base_", kAllGatherIntoTensor, "input_tensor", "output_tensor"},
    {"allgather_into_tensor_coalesced_", kAllGatherIntoTensorCoalesced, "inputs", "outputs"},
    {"gather_", kGather, "input_tensors", "output_tensors"},
    {"gather_into_tensor_", kGather, "input_tensor", "output_tensor"},
    {"scatter_", kScatter, "input_tensors", "output_tensors"},
    {"reduce_scatter_", kReduceScatter, "input_tensors", "output_tensors"},
    {"_reduce_scatter_base_", kReduceScatterTensor, "input_tensor", "output_tensor"},
    {"reduce_scatter_tensor_coalesced_", kReduceScatterTensorCoalesced, "inputs", "outputs"},
    {"alltoall_", kAllToAll, "input_tensors", "output_tensors"},
    {"alltoall_base_", kAllToAllSingle, "input", "output"},
    {"barrier", kBarrier},
    {"monitored_barrier_", kMonitoredBarrier},
    {"send", kSend},
    {"recv_", kRecv},
    {"recv_any_source_", kRecvAnySource},
});

constexpr auto kFunctionalForms = std::to_array<Form>({
    {"all_reduce", kAllReduce},
    {"all_reduce_coalesced", kAllReduceCoalesced},
    {"broadcast", kBroadcast},
    {"all_gather_into_tensor", kAllGatherIntoTensor},
    {"all_gather_into_tensor_coalesced", kAllGatherIntoTensorCoalesced},
    {"reduce_scatter_tensor", kReduceScatterTensor},
    {"reduce_scatter_tensor_coalesced", kReduceScatterTensorCoalesced},
    {"all_to_all_single", kAllToAllSingle},
});

std::string_view BaseName(const Node& node) { return node.name.substr(node.name.rfind(':') + 1); }

bool IsInFunctionalNamespace(const Node& node) {
  return node.schema != nullptr &&
         (node.name.starts_with("_c10d_functional") || node.name.starts_with("c10d_functional"));
}

const Form* FindFunctionalForm(const Node& node) {
  std::string_view name = BaseName(node);
  for (const std::string_view variant : {"_out", "_"}) {
    if (name.ends_with(variant)) name.remove_suffix(variant.size());
  }
  const auto* form = std::ranges::find(kFunctionalForms, name, &Form::name);
  return form == kFunctionalForms.end() ? nullptr : form;
}

// Arguments are found by name, since their places differ between PyTorch versions.
RecordedCall StartCall(const Node& node, CollectiveKind kind) {
  RecordedCall call{.collective = {.node = node.id, .kind = kind}};
  call.collective.in_splits = node.Argument("input_split_sizes").integers();
  call.collective.out_splits = node.Argument("output_split_sizes").integers();
  return call;
}

}  // namespace

bool IsC10dOperator(const Node& node) { return node.name.starts_with("c10d::"); }

bool IsFunctionalCollective(const Node& node) {
  return IsInFunctionalNamespace(node) && node.schema->IndexOf("group_name").has_value();
}

bool IsWaitTensor(const Node& node) {
  return IsInFunctionalNamespace(node) && IsOneOf(BaseName(node), {"wait_tensor", "wait_tensors"});
}

std::optional<RecordedCall> ReadC10dOperator(const Node& node) {
  const auto* form = std::ranges::find(kC10dForms, BaseName(node), &Form::name);
  if (form == kC10dForms.end() || node.schema == nullptr) return std::nullopt;
  RecordedCall call = StartCall(node, form->kind);
  call.SetBuffers(TensorsOf(node.Argument(form->inputs)), TensorsOf(node.Argument(form->outputs)));
  Collective& collective = call.collective;
  if (IsRooted(form->kind)) collective.root = AsRank(node.Argument("root_rank")).value_or(-1);
  if (form->kind == kSend) collective.peer = AsRank(node.Argument("dst")).value_or(-1);
  if (form->kind == kRecv) collective.peer = AsRank(node.Argument("src")).value_or(-1);
  collective.tag = static_cast<int>(node.Argument("tag").integer().value_or(0));
  std::optional<bool> is_async = node.Argument("async_op").boolean();
  if (!is_async) is_async = node.Argument("asyncOp").boolean();
  call.is_blocking = !is_async.value_or(!IsBarrier(form->kind));
  return call;
}

std::optional<RecordedCall> ReadFunctionalCollective(const Node& node) {
  const Form* const form = FindFunctionalForm(node);
  if (form == nullptr || node.inputs.empty()) return std::nullopt;
  RecordedCall call = StartCall(node, form->kind);
  // A reduction or broadcast works in place on the copy that it returns.
  const TensorList outputs = TensorsOf(node.outputs);
  call.SetBuffers(IsInPlace(form->kind) ? outputs : TensorsOf(node.inputs.front()), outputs);
  if (form->kind == kBroadcast) {
    call.collective.root = AsRank(node.Argument("src")).value_or(-1);
  }
  AddFunctionalFacts(node, call.collective);
  return call;
}

void AddFunctionalFacts(const Node& wrapper, Collective& collective) {
  // The single forms are carried out by the coalesced operators.
  const Form* const form = FindFunctionalForm(wrapper);
  if (form != nullptr && ToString(collective.kind) == std::string(form->name) + "_coalesced") {
    collective.kind = form->kind;
  }
  collective.reduction = ParseReduction(wrapper.Argument("reduce_op").text());
  RecordedGroup& group = collective.group;
  const Value& name = wrapper.Argument("group_name");
  if (group.name.empty() && name.is(Value::Kind::kString)) group.name = name.text();
  if (!group.size) group.size = AsRank(wrapper.Argument("group_size"));
}

}  // namespace et
