#include "et/record/call_notes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <algorithm>
#include <ranges>
#include <vector>

#include "et/ops/comm_ops.h"
#include "et/record/named_arguments.h"
#include "et/record/tensor_access.h"
#include "et/trace/dtype.h"

namespace et {
namespace {

// Returns `,"key":N`, where N is the integer argument `name`, or "" if there is no such argument.
std::string MemberFor(const NamedArguments& named, std::string_view key, std::string_view name) {
  const std::optional<int> value = named.Integer(name);
  return value ? fmt::format(R"(,"{}":{})", key, *value) : "";
}

std::string BufferMembers(const std::vector<at::Tensor>& inputs,
                          const std::vector<at::Tensor>& outputs) {
  std::string dtypes;
  for (const at::Tensor& tensor : inputs.empty() ? outputs : inputs) {
    dtypes += fmt::format(R"({}"{}")", dtypes.empty() ? "" : ",",
                          Describe(static_cast<DType>(tensor.scalar_type())).name);
  }
  constexpr auto kNumel = std::views::transform(&at::Tensor::numel);
  return fmt::format(R"(,"dtypes":[{}],"inputs":[{}],"outputs":[{}])", dtypes,
                     fmt::join(inputs | kNumel, ","), fmt::join(outputs | kNumel, ","));
}

struct CallTotals {
  std::mutex lock;
  std::int64_t collectives = 0;
  std::map<std::string, std::int64_t> turns;
  std::map<std::string, std::int64_t> by_group;  // Without sends and receives.
};

CallTotals& Totals() {
  static auto* const totals = new CallTotals;  // Threads outlive static destructors.
  return *totals;
}

}  // namespace

CallNotes::CallNotes(NotesWriter& writer, JobHost& host, Options options)
    : writer_(writer), host_(host), options_(options) {
  if (!options.begins_at_totals) return;
  const std::scoped_lock lock(Totals().lock);
  collectives_ = Totals().collectives;
  turns_ = Totals().turns;
}

void CallNotes::ResetTotals() {
  const std::scoped_lock lock(Totals().lock);
  Totals().collectives = 0;
  Totals().turns.clear();
  Totals().by_group.clear();
}

std::map<std::string, std::int64_t> CallNotes::CollectiveTotals() {
  const std::scoped_lock lock(Totals().lock);
  return Totals().by_group;
}

// Writes a group's record on first use. Returns the group's size, or 0 if its members are unknown.
int CallNotes::DeclareGroup(const std::string& name) {
  {
    const std::scoped_lock lock(lock_);
    if (const auto known = group_sizes_.find(name); known != group_sizes_.end()) {
      return known->second;
    }
  }
  const GroupMembers members = host_.MembersOf(name);
  if (!members.ranks.empty()) {
    writer_.Define(fmt::format(R"({{"group":{},"ranks":[{}],"description":{}}})", Quoted(name),
                               fmt::join(members.ranks, ","), Quoted(members.description)));
  }
  const std::scoped_lock lock(lock_);
  return group_sizes_[name] = static_cast<int>(members.ranks.size());
}

std::optional<CallNotes::Issued> CallNotes::Begin(const c10::FunctionSchema& schema,
                                                  c10::ArrayRef<c10::IValue> arguments,
                                                  OperatorNotes::Scope scope) {
  const auto found = FindC10dOperator(schema.name());
  const NamedArguments named(schema, arguments);
  const c10::IValue group_argument = named.Get("process_group");
  if (!found || group_argument.isNone()) return std::nullopt;
  const auto& [kind, form] = *found;
  const std::vector<at::Tensor> inputs = named.Tensors(IsBarrier(kind) ? "tensor" : form.inputs);
  const std::vector<at::Tensor> outputs = named.Tensors(form.outputs);
  if (std::ranges::any_of(inputs, &at::Tensor::is_meta)) return std::nullopt;

  const auto group = group_argument.toCustomClass<c10d::ProcessGroup>();
  const std::string name = group->hasBackends() ? group->getGroupName() : "";
  const bool has_others = DeclareGroup(name) > 1;
  const std::string route = MemberFor(named, "peer", "dst") + MemberFor(named, "peer", "src") +
                            MemberFor(named, "tag", "tag");
  std::string members = route + MemberFor(named, "root", "root_rank");
  if (!IsBarrier(kind)) members += BufferMembers(inputs, outputs);
  if (const c10::IValue splits = named.Get("input_split_sizes");
      options_.is_dry_run && !splits.isNone()) {
    members += fmt::format(R"(,"input_splits":[{}],"output_splits":[{}],"rows":[{},{}])",
                           fmt::join(splits.toIntVector(), ","),
                           fmt::join(named.Get("output_split_sizes").toIntVector(), ","),
                           inputs.at(0).size(0), outputs.at(0).size(0));
  }
  if (const std::optional<Reduction> reduction = named.FindReduction()) {
    members += fmt::format(R"(,"reduction":"{}")", ToString(*reduction));
  }
  const CodePosition position = host_.Locate(scope.forward);
  members += writer_.PlaceMember(position.location);
  if (position.is_in_forward) members += R"(,"in_forward":true)";
  if (position.is_in_c10d) members += R"(,"from_python":true)";
  const c10::IValue is_async = named.Get("async_op");
  Issued issued{.is_from_any_source = kind == CollectiveKind::kRecvAnySource,
                .blocks = is_async.isBool() && !is_async.toBool()};
  for (const std::vector<at::Tensor>* side : {&inputs, &outputs}) {
    if (!side->empty() && !side->front().is_cpu()) issued.gpu = side->front().device();
  }
  if (issued.gpu) members += R"(,"gpu":true)";
  const std::string sequence = IsTransfer(kind) ? name + schema.name() + route : name;

  const std::scoped_lock lock(lock_, Totals().lock);
  ++progress_;
  if (options_.adds_to_totals) {
    ++Totals().turns[sequence];
    if (!IsTransfer(kind)) ++Totals().by_group[name];
    if (has_others && !IsTransfer(kind)) ++Totals().collectives;
  }
  const std::string content = held_ ? schema.name() + name + members : "";
  if (has_others && !IsTransfer(kind)) members += fmt::format(R"(,"number":{})", collectives_++);
  WriteCall(fmt::format(R"({{"call":{},"op":{},"name":"{}","group":{},"turn":{}{}}})", calls_,
                        scope.op, schema.name(), Quoted(name), turns_[sequence]++, members),
            content, sequence);
  issued.call = calls_++;
  return issued;
}

std::int64_t CallNotes::Repeat(nlohmann::ordered_json record) {
  const std::string group = record.at("group");
  std::string sequence = group;
  if (record.contains("tag")) {
    sequence += record.at("name").get<std::string>();
    for (const char* key : {"peer", "tag"}) {
      if (record.contains(key)) sequence += fmt::format(R"(,"{}":{})", key, record[key].dump());
    }
  }
  DeclareGroup(group);
  const std::scoped_lock lock(lock_);
  ++progress_;
  const std::string content = held_ ? record.dump() : "";
  record["call"] = calls_;
  record["turn"] = turns_[sequence]++;
  if (record.contains("number")) record["number"] = collectives_++;
  WriteCall(record.dump(), content, sequence);
  return calls_++;
}

void CallNotes::RepeatWait(nlohmann::ordered_json record) {
  const std::string kind = record.begin().key();
  const std::int64_t call = record[kind];
  record.erase(kind);
  const std::string members = record.dump();
  const std::scoped_lock lock(lock_);
  WriteWait(kind, call, "," + members.substr(1, members.size() - 2));
}

void CallNotes::WriteCall(const std::string& record, std::string_view content,
                          const std::string& sequence) {
  if (!held_) return writer_.AddCall(record, sequence);
  held_->records.append(record).push_back('\n');
  held_->content += content;
}

void CallNotes::WriteWait(std::string_view kind, std::int64_t call, std::string_view members) {
  const std::string record = fmt::format(R"({{"{}":{}{}}})", kind, call, members);
  if (!held_) return writer_.AddNow(record);
  held_->records.append(record).push_back('\n');
  held_->content += fmt::format("{}{}{}", kind, calls_ - call, members);
}

void CallNotes::EndCheckedStep(std::int64_t step, bool is_last) {
  const std::scoped_lock lock(lock_);
  if (held_) {
    const auto [entry, is_new] = first_calls_.try_emplace(held_->content, held_->first_call);
    writer_.AddNow(fmt::format(R"({}{{"checked_step":{},"first_call":{},"calls":{}{}}})",
                               is_new ? held_->records : "", step, entry->second,
                               calls_ - held_->first_call, is_last ? R"(,"last":true)" : ""));
  }
  held_ = is_last ? std::nullopt : std::optional(HeldStep{calls_});
}

void CallNotes::MarkOnDevice(const Issued& issued, bool is_awaited) {
  if (!issued.gpu || !issued.gpu->is_cuda() || options_.is_dry_run || host_.IsCapturingGraph()) {
    return;
  }
  device_progress_.Mark(issued.call, CurrentStreamOn(*issued.gpu), is_awaited);
}

// Keeps only the Work's address, because a reference would keep the Work's tensors alive.
void CallNotes::End(const Issued& issued, c10::ArrayRef<c10::IValue> results) {
  MarkOnDevice(issued, issued.blocks);
  if (results.empty() || !results.back().isCustomClass()) return;
  const void* const work = results.back().toCustomClass<c10d::Work>().get();
  const std::scoped_lock lock(lock_);
  if (work != nullptr) works_[work] = issued;
}

std::optional<CallNotes::Issued> CallNotes::Find(const void* work) {
  const std::scoped_lock lock(lock_);
  const auto found = works_.find(work);
  return found != works_.end() ? std::optional(found->second) : std::nullopt;
}

void CallNotes::BeginWait(const void* work, std::uint64_t after, const SourceLocation* forward) {
  const std::optional<Issued> issued = Find(work);
  if (!issued) return Release(nullptr, after);
  ++progress_;
  const std::string place = writer_.PlaceMember(host_.Locate(forward).location);
  const std::scoped_lock lock(lock_);
  WriteWait("wait", issued->call, fmt::format(R"(,"after":{}{})", after, place));
}

std::optional<std::int64_t> CallNotes::EndWait(void* work, std::uint64_t after, bool has_failed) {
  const std::optional<Issued> issued = Find(work);
  if (!issued) return std::nullopt;
  ++progress_;
  if (!has_failed) MarkOnDevice(*issued, /*is_awaited=*/true);
  std::string members = has_failed ? R"(,"failed":true)" : "";
  if (issued->is_from_any_source && !has_failed) {
    members = fmt::format(R"(,"sender":{})", static_cast<c10d::Work*>(work)->sourceRank());
  }
  const std::scoped_lock lock(lock_);
  WriteWait("waited", issued->call, fmt::format(R"(,"after":{}{})", after, members));
  works_.erase(work);
  return has_failed ? std::nullopt : std::optional(issued->call);
}

void CallNotes::Release(const void* work, std::uint64_t after) {
  if (after == 0) return;  // Operators are not being recorded.
  const std::optional<Issued> issued = Find(work);
  writer_.Add(issued ? fmt::format(R"({{"released":{},"after":{}}})", issued->call, after)
                     : fmt::format(R"({{"sync":{}}})", after));
}

}  // namespace et
