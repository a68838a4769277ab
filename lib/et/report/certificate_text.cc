#include "et/report/certificate_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "et/base/text.h"

namespace et {
namespace {

std::string WhyText(const Certificate& certificate) {
  if (certificate.reason.empty()) return "";
  return fmt::format("Why: {}\nWhat to do: {}\n", Printable(certificate.reason),
                     certificate.remedy);
}

std::string TimeText(const TimeComparison& time) {
  const auto ratio = [](double replayed_ms, double recorded_ms) {
    return fmt::format("replay {:.3f} ms, job {:.3f} ms (ratio {:.2f})", replayed_ms, recorded_ms,
                       replayed_ms / recorded_ms);
  };
  std::string text;
  if (time.unrecorded_step_ms > 0) {
    text += "  the step: " + ratio(time.replayed_step_ms, *time.unrecorded_step_ms) + "\n";
  }
  if (time.recorded_ms > 0) {
    text += "  all operators: " + ratio(time.replayed_ms, time.recorded_ms) + "\n";
  }
  for (const OperatorTime& op : time.worst) {
    if (op.original_ms > 0) {
      text += fmt::format("  {}: {}\n", Printable(op.name), ratio(op.total_ms, *op.original_ms));
    }
  }
  return text.empty() ? "" : "Times:\n" + text + time.busy_machine + "\n";
}

// The cause and its line come first, and the figure under them.
std::string ChangeLines(const Change& change) {
  if (change.cause.empty()) {
    return fmt::format("  {:<9} {}\n", ToString(change.effect), Printable(change.Text()));
  }
  return fmt::format("  {:<9} {}{}\n  {:<9} {}\n", ToString(change.effect), Printable(change.cause),
                     change.source ? " [" + Printable(ToText(*change.source)) + "]" : "", "",
                     Printable(change.FigureText()));
}

}  // namespace

std::string NoticesText(const std::vector<std::string>& notices) {
  std::string text;
  for (const std::string& notice : notices) text += "Notice: " + Printable(notice) + "\n";
  return text;
}

std::string AssumptionsText(const Assumptions& assumptions) {
  std::string text;
  for (const auto& [assumption, calls] : assumptions) {
    text += "Assumed: " + Printable(ToText(assumption, calls)) + "\n";
  }
  return text;
}

std::string TotalsText(const Certificate& certificate) {
  std::int64_t all_operators = 0;
  std::int64_t all_collectives = 0;
  std::int64_t operators = 0;
  std::int64_t collectives = 0;
  std::int64_t verified = 0;
  std::int64_t substituted = 0;
  for (const RankCertificate& rank : certificate.ranks) {
    all_operators += rank.account.operators.total();
    all_collectives += rank.account.collectives.total();
    operators += rank.operators_replayed;
    collectives += rank.collectives_replayed;
    verified += rank.collectives_verified;
    substituted += std::ssize(rank.substituted);
  }
  const std::string job = Counted(certificate.world_size, "rank");
  if (certificate.level == Level::kStatic) {
    return fmt::format("{}, {} and {}; checked without a replay", job,
                       Counted(all_operators, "operator"), Counted(all_collectives, "collective"));
  }
  if (certificate.level == Level::kProbe) {
    return fmt::format("{}, {} ran once each", job, Counted(operators, "distinct operator"));
  }
  return fmt::format(
      "{}; {} of {} operators replayed{}; {} of {} collectives replayed, {} verified", job,
      operators, all_operators,
      substituted > 0
          ? fmt::format(" ({} with a generated input in place of a computed one)", substituted)
          : "",
      collectives, all_collectives, verified);
}

std::string_view Mark(CheckOutcome outcome) {
  constexpr auto kMarks =
      std::to_array<std::string_view>({"ok", "FAILED", "known", "partly", "n/a", "not run"});
  return kMarks.at(static_cast<std::size_t>(outcome));
}

std::string VerdictText(const Certificate& certificate) {
  return fmt::format("{} ({})", ToString(certificate.verdict), ToString(certificate.level));
}

std::string DifferenceText(const Difference& difference, std::optional<std::size_t> most_details) {
  if (difference.empty()) return "  no change\n";
  const std::size_t shown = most_details.value_or(difference.size());
  std::string text;
  std::size_t details = 0;
  for (const Change& change : difference) {
    if (change.effect == Change::Effect::kChanged && ++details > shown) continue;
    text += ChangeLines(most_details ? change.Brief() : change);
  }
  if (details <= shown) return text;
  return text + fmt::format("  {} not shown; {} lists them\n",
                            Counted(static_cast<std::int64_t>(details - shown), "detail"),
                            shown == 0 ? "--verbose" : "--json");
}

std::string CheckLine(const CheckResult& check) {
  const std::string_view mark = Mark(check.outcome);
  if (check.detail.empty()) return fmt::format("  {:<8} {}\n", mark, check.name);
  return fmt::format("  {:<8} {:<34} {}\n", mark, check.name, Printable(check.detail));
}

std::string SummaryText(const Certificate& certificate, bool is_verbose) {
  constexpr std::size_t kShown = 30;
  std::string text = is_verbose ? "\n" : "";
  std::vector<std::string> lines = certificate.finding_lines;
  std::erase(lines, certificate.reason);  // It comes at the end.
  for (const std::string& line : lines | std::views::take(kShown)) text += Printable(line) + "\n";
  if (lines.size() > kShown) {
    text += fmt::format("... and {} more; --json lists them all\n", lines.size() - kShown);
  }
  if (!lines.empty()) text += "\n";
  if (certificate.difference) {
    text += fmt::format("Against {}:\n{}\n", Printable(certificate.baseline),
                        DifferenceText(*certificate.difference, is_verbose ? kShown : 0));
  }
  if (is_verbose && certificate.time) text += TimeText(*certificate.time);
  if (certificate.straggler) text += Printable(ToText(*certificate.straggler)) + "\n";
  for (const CheckResult& check : certificate.checks) {
    if (check.outcome == CheckOutcome::kNotRun && certificate.verdict == Verdict::kCertified) {
      text += fmt::format("Not checked: {}, since {}\n",
                          check.name == kReplicasCheck ? "whether replicas stay equal" : check.name,
                          Printable(check.detail));
    }
  }
  return text + AssumptionsText(certificate.assumptions) + NoticesText(certificate.notices) +
         TotalsText(certificate) + "\n" + WhyText(certificate) + VerdictText(certificate) + "\n";
}

std::string VerdictRow(const Certificate& certificate) {
  return fmt::format("{:<23} {}{}\n{}", VerdictText(certificate), Printable(certificate.path),
                     certificate.reason.empty() ? "" : "  " + Printable(certificate.reason),
                     NoticesText(certificate.notices));
}

std::string JobsSummaryText(const std::vector<Certificate>& certificates) {
  const Certificate& worst = *std::ranges::max_element(certificates, {}, &Certificate::verdict);
  return fmt::format("\n{}{}{} of {} jobs: {}\n",
                     worst.reason.empty() ? "" : Printable(worst.path) + "\n", WhyText(worst),
                     std::ranges::count(certificates, worst.verdict, &Certificate::verdict),
                     certificates.size(), VerdictText(worst));
}

}  // namespace et
