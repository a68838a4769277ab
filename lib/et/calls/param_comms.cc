#include "et/calls/call_records.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/ops/comm_ops.h"

namespace et {
namespace {

using enum CollectiveKind;

// A record_param_comms node's inputs: [tensors,] sequence, group, rank, name, in splits, out
// splits, more. Different layouts can have the same length, so fields are located from the name.
struct Fields {
  const Value* tensors;  // Null for waits and barriers.
  const Value& sequence;
  const Value& group;
  const Value& rank;
  std::string_view name;
  const Value& in_splits;
  const Value& out_splits;
  std::span<const Value> more;  // Empty, {size}, or {start, stride, size[, is_async]}.

  bool is_modern() const { return more.size() >= 3; }
};

std::optional<Fields> LocateFields(std::span<const Value> inputs) {
  const std::size_t name =
      std::ranges::find(inputs, Value::Kind::kString, &Value::kind) - inputs.begin();
  if (name < 3 || name > 4 || name + 2 >= inputs.size() || !inputs[name - 1].integer()) {
    return std::nullopt;
  }
  return Fields{name == 4 ? inputs.data() : nullptr,
                inputs[name - 3],
                inputs[name - 2],
                inputs[name - 1],
                inputs[name].text(),
                inputs[name + 1],
                inputs[name + 2],
                inputs.subspan(name + 3)};
}

RecordedGroup ReadGroup(const Fields& fields) {
  RecordedGroup group;
  if (const auto names = fields.group.items(); !names.empty()) {
    group.name = names.front().text();
    group.is_default = names.back().text() == "default_pg";
  } else if (const auto number = fields.group.integer(); number && fields.is_modern()) {
    group.name = std::to_string(*number);
  } else {
    group.address = number.value_or(0);
  }
  if (fields.more.size() == 1) group.size = AsRank(fields.more[0]);
  if (!fields.is_modern()) return group;
  group.size = AsRank(fields.more[2]);
  const int start = AsRank(fields.more[0]).value_or(-1);
  const int stride = AsRank(fields.more[1]).value_or(-1);
  // The stride is 0 for one member, and -1 where members are unevenly spaced.
  if (start >= 0 && (stride > 0 || group.size == 1)) {
    group.start = start;
    group.stride = std::max(stride, 1);
  }
  return group;
}

// Whether nccl2 wrote the record. Its split sizes equal its tensors' numel. ProcessGroupNCCL does
// the same only for an all-to-all of lists, which both backends record alike.
bool IsLaunch(const Node& node, const Fields& fields) {
  if (fields.tensors == nullptr || !fields.tensors->is(Value::Kind::kList)) return false;
  const auto are_sizes = [](const Value& splits, const TensorList& tensors) {
    return std::ranges::equal(splits.integers(), tensors, {}, {}, &RecordedTensor::numel);
  };
  return fields.name == "all_to_all_v_single" ||
         (fields.name != "all_to_all" && are_sizes(fields.in_splits, TensorsOf(*fields.tensors)) &&
          are_sizes(fields.out_splits, TensorsOf(node.outputs)));
}

void ReadCall(const Node& node, const Fields& fields, CollectiveKind kind, RecordedCall& call) {
  Collective& collective = call.collective;
  // Old PyTorch also uses the name all_to_all for an all_to_all_single with even splits.
  const bool is_single = fields.tensors != nullptr && fields.tensors->tensor() != nullptr;
  collective.kind = kind == kAllToAll && is_single ? kAllToAllSingle : kind;
  call.SetBuffers(fields.tensors != nullptr ? TensorsOf(*fields.tensors) : TensorList(),
                  TensorsOf(node.outputs));
  if (collective.kind == kAllToAllSingle) {
    collective.in_splits = fields.in_splits.integers();
    collective.out_splits = fields.out_splits.integers();
  }
  std::optional<int>& role = IsRooted(kind)     ? collective.root
                             : IsTransfer(kind) ? collective.peer
                                                : collective.group.own_position;
  role = AsRank(fields.rank);
  // PyTorch writes no "tag" attribute. Only traces that our TraceMaker builds have one.
  collective.tag = static_cast<int>(node.Attr("tag").integer().value_or(0));
  // A barrier's async flag is false whether or not it blocks.
  if (IsBarrier(kind)) {
    call.blocks.value = true;
  } else if (fields.more.size() > 3) {
    call.blocks = {fields.more[3].boolean() == false, Source::kRecorded};
  }
}

// Reports named attributes that contradict the inputs, most of which they repeat from schema 1.1.0.
void CompareAttributes(const Node& node, const Fields& fields, const Collective& collective,
                       Findings& findings) {
  if (node.attributes.empty()) return;
  const auto compare = [&](std::string_view attribute, const std::string& positional) {
    const Value& value = node.Attr(attribute);
    if (value.is(Value::Kind::kNone)) return;
    std::string named = value.is(Value::Kind::kString) ? std::string(value.text()) : ToText(value);
    std::erase(named, ' ');
    if (named == positional || Contains(named, "...")) return;
    findings.Add(Rule::kRecordDisagrees, node.id,
                 fmt::format("{}: attribute {} is {}, but the record's arguments give {}",
                             fields.name, attribute, named, positional));
  };
  const auto compare_count = [&](std::string_view attribute,
                                 const std::vector<std::int64_t>& numel) {
    // NCCL records the first tensor's numel times the list length, so skip uneven lists.
    if (numel.empty() || std::ranges::min(numel) != std::ranges::max(numel)) return;
    if (Describe(collective.dtype).kind == DTypeClass::kComplex || Sum(numel) == 0) return;
    compare(attribute, std::to_string(Sum(numel)));
  };
  compare("collective_name", std::string(fields.name));
  if (collective.group.size) compare("pg_size", std::to_string(*collective.group.size));
  if (!collective.group.name.empty()) compare("pg_name", collective.group.name);
  if (collective.group.start) compare("global_rank_start", ToText(fields.more[0]));
  if (collective.group.start) compare("global_rank_stride", ToText(fields.more[1]));
  if (IsBarrier(collective.kind)) return;
  if (Describe(collective.dtype).kind != DTypeClass::kComplex) {
    compare("dtype", std::string(Describe(collective.dtype).scalar_name));
  }
  compare_count("in_msg_nelems", collective.in_numel);
  compare_count("out_msg_nelems", collective.out_numel);
  compare("in_split_size", fmt::format("[{}]", fmt::join(fields.in_splits.integers(), ",")));
  compare("out_split_size", fmt::format("[{}]", fmt::join(fields.out_splits.integers(), ",")));
}

}  // namespace

std::optional<ParamComms> ReadParamComms(const Node& node, Findings& findings) {
  const std::optional<Fields> fields = LocateFields(node.inputs);
  if (!fields) {
    findings.Add(
        Rule::kUnreadableCollective, node.id,
        fmt::format("record_param_comms has inputs of no known layout: {}", ToText(node.inputs)));
    return std::nullopt;
  }
  ParamComms record{
      .call = {.collective = {.node = node.id, .group = ReadGroup(*fields), .is_from_nccl = true}},
      .name = fields->name,
      .sequence = fields->sequence.integer().value_or(0),
      .root_is_reliable = fields->is_modern()};
  if (const auto pair = fields->sequence.items(); pair.size() == 2) {
    record.sequence = pair[0].integer().value_or(0);
    record.is_transfer = pair[1].boolean();
    if (record.is_transfer == true) record.call.transfer_number = record.sequence;
  }
  if (fields->name == "wait" || fields->name == "init") {
    record.role = fields->name == "wait" ? ParamComms::Role::kWait : ParamComms::Role::kInit;
    return record;
  }
  const std::optional<CollectiveKind> kind = FindRecordedCollective(fields->name);
  record.is_kind_known = kind.has_value();
  if (IsLaunch(node, *fields)) {
    record.role =
        fields->name == "batch_op_issue" ? ParamComms::Role::kBatch : ParamComms::Role::kLaunch;
  }
  // An unknown kind is read as an all-to-all, which has inputs and outputs and no root.
  ReadCall(node, *fields, kind.value_or(kAllToAll), record.call);
  CompareAttributes(node, *fields, record.call.collective, findings);
  return record;
}

}  // namespace et
