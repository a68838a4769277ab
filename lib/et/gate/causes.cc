#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "et/base/text.h"
#include "et/gate/difference.h"
#include "et/job/signatures.h"
#include "et/ops/idioms.h"

namespace et {
namespace {

// Adds up the calls of the entries for which `holds(signature, entry)` is true.
template <typename Predicate>
WorkEntry TotalWhere(const WorkEntries& entries, const Predicate& holds) {
  WorkEntry total;
  for (const auto& [signature, entry] : entries) {
    if (!holds(signature, entry)) continue;
    total.count = SaturatingAdd(total.count, entry.count);
    total.ns = SaturatingAdd(total.ns, entry.ns);
  }
  return total;
}

template <typename Predicate>
bool HasKernel(const WorkEntry& entry, const Predicate& holds) {
  return std::ranges::any_of(entry.kernels,
                             [&](const auto& kernel) { return holds(kernel.first); });
}

// A matrix product has another name in the backward pass, so they all count as one operator.
std::string FamilyOf(const std::string& signature, const WorkEntry& entry) {
  const bool is_product = HasKernel(entry, [](const Kernel& kernel) {
    return kernel.flops > 0 && kernel.product == ProductKind::kMatrix;
  });
  return is_product ? "matrix product" : std::string(NameInSignature(signature));
}

// The boolean arguments that are set in the calls of a family, such as "is_causal".
std::set<std::string> FlagsOf(const WorkEntries& entries, const std::string& family) {
  std::set<std::string> flags;
  for (const auto& [signature, entry] : entries) {
    if (FamilyOf(signature, entry) != family) continue;
    const std::string form = WithoutLayouts(SplitSizes(signature).form);
    const std::size_t open = NameInSignature(form).size() + 1;
    for (const std::string& part :
         SplitAtCommas(form.substr(std::min(open, form.size()), form.find(')', open) - open))) {
      if (!Contains(part, "[") && Trim(part) != "fused") flags.emplace(Trim(part));
    }
  }
  return flags;
}

// Names only operators that run at `source`, since the cause is printed beside that line.
std::string CauseByOperator(const WorkEntries& before, const WorkEntries& after,
                            const std::optional<SourceLocation>& source) {
  std::map<std::string, double> gains;
  for (const auto& [signature, entry] : before) {
    gains[FamilyOf(signature, entry)] -= static_cast<double>(entry.ns);
  }
  for (const auto& [signature, entry] : after) {
    gains[FamilyOf(signature, entry)] += static_cast<double>(entry.ns);
  }
  std::set<std::string> at_line;
  for (const auto& [signature, entry] : after) {
    const auto is_at_line = [&](const auto& calls) {
      const SourceLocation& place = calls.first.first;
      return place.file == source->file && place.line == source->line;
    };
    if (!source || std::ranges::any_of(entry.sources, is_at_line)) {
      at_line.insert(FamilyOf(signature, entry));
    }
  }
  std::erase_if(gains, [&](const auto& gain) { return !at_line.contains(gain.first); });
  // The forward operator is the one that the user's code calls.
  const auto weight = [](const auto& gain) {
    return gain.second * (Contains(gain.first, "backward") ? 0.1 : 1);
  };
  const auto grown = std::ranges::max_element(gains, {}, weight);
  if (grown == gains.end() || grown->second <= 0) return "";
  const std::string& family = grown->first;
  const auto is_of_family = [&](const std::string& signature, const WorkEntry& entry) {
    return FamilyOf(signature, entry) == family;
  };
  const std::int64_t old = TotalWhere(before, is_of_family).count;
  const std::int64_t now = TotalWhere(after, is_of_family).count;
  const bool is_product = family == "matrix product";
  if (old == 0 && !is_product) return fmt::format("the step now calls {}", family);
  if (now > old) {
    return fmt::format(
        "{}, was {}",
        is_product ? Counted(now, family) : fmt::format("{} of {}", Counted(now, "call"), family),
        old);
  }
  const std::set<std::string> old_flags = FlagsOf(before, family);
  const std::set<std::string> new_flags = FlagsOf(after, family);
  for (const std::string& flag : new_flags) {
    if (!old_flags.contains(flag)) return fmt::format("{} now has {}", family, flag);
  }
  for (const std::string& flag : old_flags) {
    if (!new_flags.contains(flag)) return fmt::format("{} no longer has {}", family, flag);
  }
  return is_product ? "matrix products are larger"
                    : fmt::format("{} works on larger tensors", family);
}

}  // namespace

std::string InModule(const std::optional<SourceLocation>& source) {
  if (!source || source->module.empty()) return "";
  // The children of an nn.Sequential have numbers for names, which alone would read as counts.
  const bool is_number = ParseInteger<int>(source->module).has_value();
  return fmt::format(" in {}`{}`", is_number ? "module " : "", WithoutNumbers(source->module));
}

// The scores that unfused attention stores grow with the square of the length. So it is worse even
// if the recorded batch was too short to show that.
Figure CompareAttention(const WorkEntries& before, const WorkEntries& after) {
  const auto is_fused = [](const std::string& /*signature*/, const WorkEntry& entry) {
    return HasKernel(
        entry, [](const Kernel& kernel) { return kernel.product == ProductKind::kAttention; });
  };
  const auto stores_scores = [&](const std::string& signature, const WorkEntry& entry) {
    return !is_fused(signature, entry) && MayComputeScores(NameInSignature(signature));
  };
  Figure figure{"fused attention", TotalWhere(before, is_fused).count,
                TotalWhere(after, is_fused).count};
  if (figure.after >= figure.before ||
      TotalWhere(after, stores_scores).count <= TotalWhere(before, stores_scores).count) {
    return {};
  }
  for (const auto& [signature, entry] : after) {
    if (!stores_scores(signature, entry) || before.contains(signature) || entry.sources.empty()) {
      continue;
    }
    figure.source = entry.sources.begin()->first.first;
  }
  if (figure.source == SourceLocation()) figure.source.reset();
  figure.weight = Change::kLeading;
  figure.cause = "attention no longer uses the fused kernel" + InModule(figure.source);
  figure.advice = OrAccept(
      "Check attn_implementation, output_attentions, sdpa_kernel, and the mask, dropout and dtype "
      "that attention gets.");
  figure.is_loss = true;
  return figure;
}

Cause FindCause(const WorkEntries& before, const WorkEntries& after,
                const std::optional<SourceLocation>& source) {
  const auto has_halved = [&](const auto& holds) {
    return TotalWhere(after, holds).count * 2 < TotalWhere(before, holds).count;
  };
  if (has_halved([](const std::string& signature, const WorkEntry&) {
        return Contains(signature, ", fused)");
      })) {
    return {"operators that were compiled now run one by one" + InModule(source),
            OrAccept("Check what torch.compile still covers.")};
  }
  if (has_halved([](const std::string&, const WorkEntry& entry) {
        return HasKernel(entry, [](const Kernel& kernel) { return kernel.tensors > 1; });
      })) {
    return {"tensors that were updated together are now updated one by one",
            OrAccept("Check the optimizer's foreach and fused arguments.")};
  }
  const auto looks = [](const std::string& signature, const WorkEntry&) {
    return LooksForAnomaly(NameInSignature(signature));
  };
  if (TotalWhere(before, looks).count == 0 && TotalWhere(after, looks).count > 4) {
    return {"autograd's anomaly detection is on",
            OrAccept("Remove set_detect_anomaly or detect_anomaly."), true};
  }
  const std::string text = CauseByOperator(before, after, source);
  const bool is_count = Contains(text, ", was ") && !InModule(source).empty();
  return {text.empty() ? "" : text + (is_count ? ", most of the new ones" : "") + InModule(source),
          OrAccept("Remove or shrink that work, or do it in only some steps.")};
}

}  // namespace et
