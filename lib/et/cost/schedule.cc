#include "et/cost/schedule.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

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

std::vector<CostShare> Costliest(const std::map<std::string, CostShare>& by_name) {
  constexpr std::size_t kKept = 8;
  std::vector<CostShare> shares;
  for (const auto& [name, share] : by_name) {
    if (!name.empty()) shares.push_back({name, share.calls, share.us});
  }
  std::ranges::stable_sort(shares, std::greater(), &CostShare::us);
  shares.resize(std::min(shares.size(), kKept));
  return shares;
}

}  // namespace

Schedule MakeSchedule(const Plan& plan, const Pricer& pricer, const SourceFinder& source_of) {
  const std::vector<bool> host_reads = FindHostReads(plan);
  Schedule schedule;
  std::map<std::string_view, int> numbers;
  std::map<std::string, CostShare> operators;
  std::map<std::string, CostShare> modules;
  std::int64_t most_bytes = plan.live_bytes.empty() ? 0 : plan.live_bytes.front();
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (step.call != kNone) {
      schedule.steps.push_back({.kind = step.kind, .subject = step.call});
      continue;
    }
    if (plan.classes[step.node] == NodeClass::kSkipped) continue;
    for (const OperatorKernels& op : KernelsOf(*plan.program, step.node)) {
      if (op.kernels.empty()) continue;
      const Node& node = plan.trace().nodes[op.node];
      const std::int64_t new_bytes = std::max<std::int64_t>(plan.live_bytes[index] - most_bytes, 0);
      most_bytes += new_bytes;
      const Price price = pricer(op.kernels, static_cast<double>(new_bytes));
      const auto [number, is_new] = numbers.try_emplace(node.name, numbers.size());
      if (is_new) schedule.names.emplace_back(node.name);
      schedule.steps.push_back({Step::Kind::kOperator, host_reads[op.node], number->second,
                                static_cast<float>(price.host_us),
                                static_cast<float>(price.on_device_us())});
      for (std::size_t limit = 0; limit < kLimitNames.size(); ++limit) {
        schedule.limited_us.at(limit) += price.device_us.at(limit);
      }
      const double us = price.total_us(pricer.is_gpu);
      schedule.total_us += us;
      for (CostShare* share : {&operators[std::string(node.name)],
                               &modules[WithoutNumbers(source_of(op.node).module)]}) {
        ++share->calls;
        share->us += us;
      }
    }
  }
  schedule.operators = Costliest(operators);
  schedule.modules = Costliest(modules);
  return schedule;
}

}  // namespace et
