#include "et/job/schedule.h"

#include "et/plan/kernels.h"

namespace et {
namespace {

std::string WithoutNumbers(std::string_view module) {
  std::string text;
  for (const char character : module) {
    const bool continues = text.ends_with('*');
    const bool begins = text.ends_with('.') || text.ends_with('_');
    if (character < '0' || character > '9' || !(continues || begins)) {
      text += character;
    } else if (begins) {
      text += '*';
    }
  }
  return text;
}

// The index of `item` in `items`, to which it is added if new.
template <typename Item>
int IndexIn(std::vector<Item>& items, std::map<Item, int>& indices, Item item) {
  const auto [entry, is_new] = indices.try_emplace(item, items.size());
  if (is_new) items.push_back(std::move(item));
  return entry->second;
}

}  // namespace

Schedule MakeSchedule(const Plan& plan, const SourceFinder& source_of) {
  const std::vector<bool> host_reads = FindHostReads(plan);
  Schedule schedule;
  std::map<std::pair<std::string, std::vector<Kernel>>, int> operators;
  std::map<std::string, int> modules;
  std::int64_t most_bytes = plan.live_bytes.empty() ? 0 : plan.live_bytes.front();
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (step.call != kNone) {
      schedule.steps.push_back({.kind = step.kind, .subject = step.call});
      continue;
    }
    if (plan.classes[step.node] == NodeClass::kSkipped) continue;
    for (OperatorKernels& op : KernelsOf(*plan.program, step.node)) {
      if (op.kernels.empty()) continue;
      const std::int64_t new_bytes = std::max<std::int64_t>(plan.live_bytes[index] - most_bytes, 0);
      most_bytes += new_bytes;
      schedule.steps.push_back(
          {Step::Kind::kOperator, host_reads[op.node],
           IndexIn(schedule.operators, operators,
                   {std::string(plan.nodes()[op.node].name), std::move(op.kernels)}),
           IndexIn(schedule.modules, modules, WithoutNumbers(source_of(op.node).module)),
           static_cast<float>(new_bytes)});
    }
  }
  return schedule;
}

}  // namespace et
