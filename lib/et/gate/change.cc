#include "et/gate/change.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/job/signatures.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

using enum Change::Effect;

// Describes the calls that `ours` has and `theirs` lacks, or returns "none".
std::string Surplus(const Counts& ours, const Counts& theirs) {
  constexpr std::size_t kShown = 2;
  std::vector<std::string> parts;
  ForEachKey(theirs, ours, [&](const std::string& key, std::int64_t their, std::int64_t our) {
    if (our > their) {
      parts.push_back(our - their > 1 ? fmt::format("{} x {}", our - their, key) : key);
    }
  });
  if (parts.empty()) return "none";
  const std::string more =
      parts.size() > kShown ? fmt::format("; and {} more", parts.size() - kShown) : "";
  parts.resize(std::min(parts.size(), kShown));
  return fmt::format("{}{}", fmt::join(parts, "; "), more);
}

}  // namespace

std::int64_t Total(const Counts& counts) {
  std::int64_t total = 0;
  for (const auto& [key, count] : counts) total = SaturatingAdd(total, count);
  return total;
}

std::int64_t ElementsIn(const Counts& calls) {
  std::int64_t elements = 0;
  for (const auto& [signature, count] : calls) {
    for (const SizedForm::Tensor& tensor : SplitSizes(signature).tensors) {
      elements = SaturatingAdd(elements, SaturatingMultiply(Product(tensor.shape), count));
    }
  }
  return elements;
}

std::map<std::string, Counts> ByName(const Counts& signatures) {
  std::map<std::string, Counts> names;
  for (const auto& [signature, count] : signatures) {
    const std::size_t open = std::min(signature.rfind('('), signature.size());
    names[signature.substr(0, open)][signature.substr(open)] = count;
  }
  return names;
}

Difference ChangedCalls(const Counts& before, const Counts& after) {
  Difference changes;
  ForEachKey(
      ByName(before), ByName(after),
      [&](const std::string& name, const Counts& old, const Counts& now) {
        if (old == now) return;
        changes.push_back({.what = name, .before = Surplus(old, now), .after = Surplus(now, old)});
      });
  // List layers such as matmuls and convolutions first, since users recognise them best.
  std::ranges::stable_partition(changes, [](const Change& change) { return IsLayer(change.what); });
  return changes;
}

Change RateGrowth(double before, double after, double tolerance) {
  const double growth = Growth(before, after);
  const Change::Effect beyond = growth > 0 ? kWorse : kBetter;
  Change change{.effect = std::abs(growth) > tolerance || after == 0 ? beyond : kTolerated};
  if (before > 0 && after > 0) {
    change.note = fmt::format("{:+.{}f}%; the tolerance is {}%", growth,
                              std::abs(growth) < 10 ? 2 : 0, tolerance);
  }
  return change;
}

Status Tolerances::Set(std::string_view assignment) {
  const std::map<std::string_view, double*> figures = {
      {"flops", &flops},         {"bytes_sent", &bytes_sent},   {"peak_memory", &peak_memory},
      {"operators", &operators}, {"collectives", &collectives}, {"time", &time},
      {"cost", &cost},           {"host_reads", &host_reads},   {"python", &python}};
  const std::string_view name = assignment.substr(0, assignment.find('='));
  std::string_view number = assignment.substr(std::min(name.size() + 1, assignment.size()));
  if (number.ends_with('%')) number.remove_suffix(1);
  if (!figures.contains(name)) {
    return UsageError(fmt::format(
        "\"{}\" is not cost, python, host_reads, flops, bytes_sent, peak_memory, operators, "
        "collectives or time",
        Printable(name)));
  }
  double percent = -1;
  const char* const end = number.data() + number.size();
  if (std::from_chars(number.data(), end, percent).ptr != end || !std::isfinite(percent) ||
      percent < 0) {
    return UsageError(fmt::format("give a percentage of 0 or more, as in {}=2.5", name));
  }
  *figures.at(name) = percent;
  gates_operators = gates_operators || name == "operators";
  return Ok();
}

Change Change::Brief() const {
  constexpr std::size_t kLongest = 60;
  Change brief = *this;
  for (std::string* side : {&brief.before, &brief.after}) {
    if (side->size() > kLongest) {
      *side = side->substr(0, side->rfind(' ', kLongest)).substr(0, kLongest) + " ...";
    }
  }
  return brief;
}

std::string Change::FigureText() const {
  std::string sides = fmt::format("was {}, now {}", before, after);
  if (effect == kChanged && before == "none") sides = "added " + after;
  if (effect == kChanged && after == "none") sides = "removed " + before;
  return fmt::format("{}: {}{}", Subject(), sides, note.empty() ? "" : " (" + note + ")");
}

std::string Change::Text() const {
  return fmt::format("{}{}{}", cause.empty() ? "" : cause + "; ", FigureText(),
                     source ? fmt::format(" [{}]", ToText(*source)) : "");
}

std::string OrAccept(std::string_view advice) {
  return fmt::format("{} If the change is meant, run with --write-baseline and commit the file.",
                     advice);
}

std::string CallsText(std::int64_t calls) { return Counted(calls, "call"); }

std::string_view ToString(Change::Effect effect) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"worse", "undecided", "better", "tolerated", "changed"});
  return kNames.at(static_cast<std::size_t>(effect));
}

}  // namespace et
