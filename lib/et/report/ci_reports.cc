#include "et/report/certificate_reports.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "et/base/text.h"
#include "et/report/certificate_text.h"
#include "et/report/escape.h"

namespace et {
namespace {

bool Passes(const Certificate& certificate) { return certificate.verdict < Verdict::kIncomplete; }

CheckResult VerdictAsCheck(const Certificate& certificate) {
  if (Passes(certificate)) return {"Verdict", CheckOutcome::kPassed};
  return {.name = "Verdict",
          .outcome = CheckOutcome::kFailed,
          .complaints = {VerdictText(certificate), certificate.reason, certificate.remedy}};
}

std::string TestCase(const std::string& job, const CheckResult& check) {
  const std::string opening =
      fmt::format(R"(    <testcase classname="{}" name="{}")", job, check.name);
  if (check.outcome == CheckOutcome::kPassed) return opening + "/>\n";
  std::string body;
  for (const std::string& complaint : check.complaints) body += ForXml(complaint) + "\n";
  const std::string& why = check.complaints.empty() ? check.detail : check.complaints.front();
  const std::string_view element = check.outcome == CheckOutcome::kFailed ? "failure" : "skipped";
  return fmt::format("{0}>\n      <{1} message=\"{2}{3}{4}\">{5}</{1}>\n    </testcase>\n", opening,
                     element, ToString(check.outcome), why.empty() ? "" : ": ", ForXml(why), body);
}

// GitHub drops a summary above 1 MiB, and shows at most 10 annotations of each kind for a step.
constexpr std::size_t kLongestSummary = 1000 * std::size_t{1024};
constexpr std::size_t kMostAnnotations = 10;
constexpr std::size_t kMostRows = 25;

std::string Code(std::string_view text) {
  constexpr std::size_t kLongest = 400;
  return ForMarkdown(text.size() > kLongest ? std::string(text.substr(0, kLongest)) + "..." : text);
}

std::string More(std::size_t count) {
  return count > kMostRows ? fmt::format("\nAnd {} more.\n", count - kMostRows) : "";
}

std::string ChangeTable(std::span<const Change> changes) {
  if (changes.empty()) return "";
  std::string text = "\n| | What | Baseline | Now | |\n| --- | --- | --- | --- | --- |\n";
  for (const Change& change : changes | std::views::take(kMostRows)) {
    text += fmt::format(
        "| {0}{1}{0} | {2} | {3} | {4} | {5} |\n",
        change.effect == Change::Effect::kWorse ? "**" : "", ToString(change.effect),
        (change.cause.empty() ? "" : Code(change.cause) + "<br>") + Code(change.Subject()),
        Code(change.before), Code(change.after),
        (change.note.empty() ? "" : Code(change.note)) +
            (change.source ? " " + Code(ToText(*change.source)) : ""));
  }
  return text + More(changes.size());
}

std::string Fold(const std::string& title, const std::string& body) {
  return fmt::format("\n<details><summary>{}</summary>\n{}\n</details>\n", title, body);
}

std::string JobMarkdown(const Certificate& certificate) {
  std::string text =
      fmt::format("### {} {}: {}\n\n{}\n", Passes(certificate) ? "✅" : "❌",
                  VerdictText(certificate), Code(certificate.path), TotalsText(certificate));
  if (!certificate.reason.empty()) {
    text += fmt::format("\n**Why:** {}\n\n**What to do:** {}\n", Code(certificate.reason),
                        ForXml(certificate.remedy));
  }
  for (const auto& [assumption, calls] : certificate.assumptions) {
    text += "\n**Assumed:** " + Code(ToText(assumption, calls)) + "\n";
  }
  for (const std::string& notice : certificate.notices) {
    text += "\n**Notice:** " + Code(notice) + "\n";
  }
  if (const std::optional<Difference>& difference = certificate.difference) {
    const auto details = std::ranges::find(*difference, Change::Effect::kChanged, &Change::effect);
    if (difference->empty()) text += "\nNo change from the baseline.\n";
    text += ChangeTable({difference->begin(), details});
    if (details != difference->end()) {
      text += Fold(Counted(difference->end() - details, "change") +
                       " in detail. Each row shows only the calls that differ from the baseline.",
                   ChangeTable({details, difference->end()}));
    }
  }
  if (const std::vector<std::string>& lines = certificate.finding_lines; !lines.empty()) {
    std::string list = "\n";
    for (const std::string& line : lines | std::views::take(kMostRows)) {
      list += "- " + Code(line) + "\n";
    }
    text += Fold(Counted(std::ssize(lines), "finding"), list + More(lines.size()));
  }
  return text;
}

}  // namespace

std::string JUnitXml(std::span<const Certificate> certificates) {
  std::string text =
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"et_conformance\">\n";
  for (const Certificate& certificate : certificates) {
    std::vector<CheckResult> checks = certificate.checks;
    checks.push_back(VerdictAsCheck(certificate));
    const auto failed = std::ranges::count(checks, CheckOutcome::kFailed, &CheckResult::outcome);
    const auto passed = std::ranges::count(checks, CheckOutcome::kPassed, &CheckResult::outcome);
    const std::string job = ForXml(certificate.path);
    text += fmt::format(
        "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\">\n", job,
        checks.size(), failed, std::ssize(checks) - failed - passed);
    for (const CheckResult& check : checks) text += TestCase(job, check);
    text += "  </testsuite>\n";
  }
  return text + "</testsuites>\n";
}

std::string MarkdownSummary(std::span<const Certificate> certificates) {
  std::string text;
  std::int64_t failing_left_out = 0;
  std::int64_t left_out = 0;
  for (const bool passes : {false, true}) {
    for (const Certificate& certificate : certificates) {
      if (Passes(certificate) != passes) continue;
      const std::string job = JobMarkdown(certificate) + "\n";
      if (left_out == 0 && text.size() + job.size() <= kLongestSummary) {
        text += job;
      } else {
        ++left_out;
        if (!passes) ++failing_left_out;
      }
    }
  }
  if (left_out == 0) return text;
  return text +
         fmt::format("There is no room for {}, of which {} failed. The other reports have all.\n",
                     Counted(left_out, "more job"), failing_left_out);
}

std::string GitHubAnnotations(std::span<const Certificate> certificates) {
  std::map<std::string_view, std::vector<std::string>> by_kind;
  for (const Certificate& certificate : certificates) {
    const auto add = [&](std::string_view kind, std::string_view file, std::string_view title,
                         const std::string& message, int line = 0) {
      by_kind[kind].push_back(
          fmt::format("::{} {}{}title={}::{}\n", kind,
                      file.empty() ? "" : "file=" + ForAnnotationProperty(file) + ",",
                      line > 0 ? fmt::format("line={},", line) : "",
                      ForAnnotationProperty(fmt::format("{} in {}", title, certificate.path)),
                      ForAnnotation(message)));
    };
    const std::size_t start = by_kind["error"].size();
    for (const Change& change : certificate.difference.value_or(Difference())) {
      if (change.effect > Change::Effect::kUndecided) break;
      SourceLocation source = change.source.value_or(SourceLocation());
      // A library's file is not in the pull request.
      if (!source.user_file.empty()) source = {.file = source.user_file, .line = source.user_line};
      add("error", source.file.empty() ? certificate.baseline : source.file,
          change.effect == Change::Effect::kWorse ? "Regression" : "Possible regression",
          change.Brief().Text(), source.line);
    }
    for (const CheckResult& check : certificate.checks) {
      if (check.name == kBaselineCheck) continue;
      for (const std::string& complaint : check.complaints) {
        add("error", "", check.name, complaint);
      }
    }
    if (!Passes(certificate) && by_kind["error"].size() == start) {
      add("error", "", ToString(certificate.verdict), certificate.reason);
    }
    for (const std::string& notice : certificate.notices) add("notice", "", "Upgrade", notice);
    if (Passes(certificate) && !certificate.finding_lines.empty()) {
      add("warning", "", Counted(std::ssize(certificate.finding_lines), "finding"),
          certificate.finding_lines.front());
    }
  }
  std::string text;
  for (auto& [kind, lines] : by_kind) {
    if (lines.size() > kMostAnnotations) {
      lines[kMostAnnotations - 1] = fmt::format("::{} title=And {} more::The reports have all.\n",
                                                kind, lines.size() - kMostAnnotations + 1);
      lines.resize(kMostAnnotations);
    }
    for (const std::string& line : lines) text += line;
  }
  return text;
}

}  // namespace et
