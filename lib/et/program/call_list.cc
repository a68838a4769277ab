#include "et/program/call_list.h"

#include <algorithm>
#include <functional>
#include <string>
#include <unordered_map>
#include <utility>

#include "et/base/numbers.h"

namespace et {
namespace {

// Covers every field, so that no file can make many forms collide.
struct FormHash {
  std::size_t operator()(const Collective& call) const {
    const RecordedGroup& group = call.group;
    std::uint64_t hash = std::hash<std::string>()(group.name);
    const auto add = [&](auto... values) {
      ((hash = (hash * 0x9e3779b97f4a7c15U) + static_cast<std::uint64_t>(values)), ...);
    };
    add(call.kind, call.dtype, call.in_rows, call.out_rows, call.root.value_or(-1),
        call.peer.value_or(-1), call.tag, call.reduction.value_or(Reduction::kSum), call.state,
        call.parallelism, group.address, group.size.value_or(-1), group.start.value_or(-1),
        group.stride.value_or(-1), group.own_position.value_or(-1));
    for (const DType dtype : call.mixed_dtypes) add(dtype);
    for (const auto* sizes : {&call.in_numel, &call.out_numel, &call.in_splits, &call.out_splits}) {
      for (const std::int64_t size : *sizes) hash = Mix(hash, size);
    }
    return hash;
  }
};

}  // namespace

CallList::CallList(const std::vector<Collective>& calls) {
  if (calls.empty()) return;
  const auto entries = std::make_shared<std::vector<Entry>>();
  entries->reserve(calls.size());
  std::unordered_map<Collective, int, FormHash> numbers;
  Collective form;  // Outside the loop, so that its vectors are allocated once.
  for (const Collective& call : calls) {
    form = call;
    form.node = form.waited_after = 0;
    form.batch.reset();
    const int number = numbers.try_emplace(form, numbers.size()).first->second;
    entries->push_back({call.node, number, call.waited_after, call.batch});
  }
  const auto forms = std::make_shared<std::vector<Collective>>(numbers.size());
  while (!numbers.empty()) {
    auto entry = numbers.extract(numbers.begin());
    (*forms)[entry.mapped()] = std::move(entry.key());
  }
  form_storage_ = forms;
  forms_ = *forms;
  entry_storage_ = entries;
  entries_ = *entries;
}

std::optional<CallList> CallList::WithForms(std::span<const Collective* const> forms) const {
  if (forms.size() != size()) return std::nullopt;
  const auto distinct = std::make_shared<std::vector<Collective>>();
  distinct->reserve(forms_.size());
  for (std::size_t call = 0; call < size(); ++call) {
    const std::size_t number = FormNumberOf(call);
    if (number == distinct->size()) distinct->push_back(*forms[call]);
    if ((*distinct)[number] != *forms[call]) return std::nullopt;
  }
  CallList list = *this;
  list.form_storage_ = distinct;
  list.forms_ = *distinct;
  return list;
}

Collective CallList::operator[](std::size_t call) const {
  Collective whole = FormOf(call);
  whole.node = NodeOf(call);
  whole.waited_after = WaitedAfter(call);
  whole.batch = BatchOf(call);
  return whole;
}

std::vector<Collective> CallList::ToVector() const {
  std::vector<Collective> calls;
  calls.reserve(size());
  std::ranges::copy(*this, std::back_inserter(calls));
  return calls;
}

}  // namespace et
