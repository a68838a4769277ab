#include "et/report/certificate_reports.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "et/base/text.h"
#include "et/report/certificate_text.h"
#include "et/report/html_job.h"
#include "et/report/html_parts.h"
#include "et/report/html_style.h"
#include "et/rules/finding_lines.h"

namespace et {
namespace {

constexpr std::size_t kMostListed = 500;

std::string LeftOut(std::size_t count) {
  if (count <= kMostListed) return "";
  return Paragraph(fmt::format("And {} more; --json lists them all.", count - kMostListed),
                   "quiet");
}

std::string Header(const Certificate& certificate) {
  std::string_view style = certificate.verdict == Verdict::kCertified ? "good" : "partly";
  if (certificate.verdict > Verdict::kIncomplete) style = "bad";
  std::string text = fmt::format(R"(<header class="{}"><h1>{} <small>{}</small></h1>)", style,
                                 VerdictText(certificate), ForXml(certificate.path));
  if (!certificate.reason.empty()) {
    text += fmt::format("<p><b>Why:</b> {}</p><p><b>What to do:</b> {}</p>",
                        ForXml(certificate.reason), ForXml(certificate.remedy));
  }
  std::string totals = TotalsText(certificate) + ".";
  if (const std::optional<Overview>& overview = certificate.overview) {
    text += StepTimeHtml(*overview);
    totals += " Layout: " + overview->layout + ".";
  }
  return text + Paragraph(totals, "quiet") + "</header>\n";
}

std::string ChangesHtml(std::span<const Change> changes) {
  if (changes.empty()) return "";
  std::string text =
      "<table><tr><th></th><th>What</th><th>Baseline</th><th>Now</th><th></th><th>Source</th></tr>";
  for (const Change& change : changes | std::views::take(kMostListed)) {
    constexpr auto kStyles =
        std::to_array<std::string_view>({"bad", "partly", "good", "quiet", "quiet"});
    const bool is_short = change.before.size() + change.after.size() < 40;
    const std::string_view style = is_short ? "figure" : "";
    text += "<tr>" +
            Cell(ToString(change.effect), kStyles.at(static_cast<std::size_t>(change.effect))) +
            "<td>" + ForXml(change.cause.empty() ? change.Subject() : change.cause) +
            (change.cause.empty() ? "" : Paragraph(change.Subject(), "quiet")) + "</td>" +
            Cell(change.before, style) + Cell(change.after, style) + Cell(change.note, "quiet") +
            Cell(change.source ? ToText(*change.source) : "", "source") + "</tr>\n";
  }
  return text + "</table>" + LeftOut(changes.size());
}

std::string BaselineSection(const Certificate& certificate) {
  if (!certificate.difference) return "";
  const Difference& difference = *certificate.difference;
  const auto details = std::ranges::find(difference, Change::Effect::kChanged, &Change::effect);
  std::string body =
      difference.empty() ? Paragraph("No change.") : ChangesHtml({difference.begin(), details});
  if (details != difference.end()) {
    body += Folded(Counted(difference.end() - details, "change") +
                       " in detail. Each row shows only the calls that differ from the baseline.",
                   ChangesHtml({details, difference.end()}));
  }
  return Section("baseline", "Difference from the baseline", certificate.baseline, body);
}

std::string ListHtml(std::span<const std::string> lines) {
  std::string body = "<ul>";
  for (const std::string& line : lines | std::views::take(kMostListed)) {
    body += "<li>" + ForXml(line) + "</li>\n";
  }
  return body + "</ul>" + LeftOut(lines.size());
}

// The header has the finding that decided the verdict.
std::string FindingsSection(const Certificate& certificate) {
  std::vector<std::string> lines = certificate.finding_lines;
  const bool has_reason = std::erase(lines, certificate.reason) > 0;
  std::ranges::copy(certificate.notices, std::back_inserter(lines));
  if (lines.empty()) return "";
  std::string body = ListHtml(lines);
  std::set<std::pair<Rule, std::string_view>> remedies;
  const Findings shown = WorthShowing(certificate.findings);
  for (const Finding& finding : shown) {
    if (finding.remedy() != certificate.remedy) remedies.emplace(finding.rule, finding.remedy());
  }
  for (const auto& [rule, remedy] : remedies) {
    body += Paragraph(fmt::format("For {}: {}", Describe(rule).id, remedy), "quiet");
  }
  return Section("findings", has_reason ? "Other findings" : "Findings", "", body);
}

std::string ChecksHtml(const Certificate& certificate) {
  std::string body = "<table>";
  for (const CheckResult& check : certificate.checks) {
    std::string_view style = "quiet";
    if (check.outcome == CheckOutcome::kPassed) style = "good";
    if (check.outcome == CheckOutcome::kFailed) style = "bad";
    if (check.outcome == CheckOutcome::kIncomplete) style = "partly";
    const std::vector<int> ranks(check.ranks.begin(), check.ranks.end());
    body += "<tr>" + Cell(check.name) + Cell(Mark(check.outcome), style) +
            Cell(ranks.empty() ? check.detail : NamedRanks(ranks), "quiet") + "</tr>\n";
  }
  return body + "</table>";
}

std::string AccountHtml(const Certificate& certificate) {
  constexpr std::size_t kMostKinds = 16;
  std::map<decltype(ClassCounts::counts), std::size_t> positions;
  std::vector<std::pair<ClassCounts, std::vector<int>>> kinds;
  for (const RankCertificate& rank : certificate.ranks) {
    const auto [position, is_new] = positions.try_emplace(rank.account.nodes.counts, kinds.size());
    if (is_new) kinds.emplace_back(rank.account.nodes, std::vector<int>());
    kinds[position->second].second.push_back(rank.rank);
  }
  Grid table{{"", "nodes"}};
  for (const std::string_view name : kNodeClassNames) {
    std::ranges::replace(table.heads.emplace_back(name), '_', ' ');
  }
  for (const auto& [nodes, ranks] : kinds | std::views::take(kMostKinds)) {
    table.rows.push_back({NamedRanks(ranks), std::to_string(nodes.total())});
    for (const std::int64_t count : nodes.counts) {
      table.rows.back().push_back(std::to_string(count));
    }
  }
  table.left_out = kinds.size() - table.rows.size();
  return TableHtml(table);
}

std::string DetailsSection(const Certificate& certificate) {
  std::vector<std::string> assumptions;
  for (const auto& [assumption, calls] : certificate.assumptions) {
    assumptions.push_back("Assumed: " + ToText(assumption, calls));
  }
  return Section(
      "checks", "What was checked", "",
      ListHtml(assumptions) +
          Folded(Counted(std::ssize(certificate.checks), "check"), ChecksHtml(certificate)) +
          Folded("What became of each node of the traces", AccountHtml(certificate)));
}

}  // namespace

std::string HtmlReport(std::span<const Certificate> certificates) {
  std::vector<const Certificate*> worst_first;
  for (const Certificate& certificate : certificates) worst_first.push_back(&certificate);
  std::ranges::stable_sort(worst_first, std::greater(), &Certificate::verdict);
  std::string page(kHtmlHead);
  page += fmt::format("<title>et_conformance: {}</title></head><body>\n",
                      worst_first.empty() ? "no job" : VerdictText(*worst_first.front()));
  for (const Certificate* certificate : worst_first) {
    page += "<article>\n" + Header(*certificate) + BaselineSection(*certificate) +
            FindingsSection(*certificate) + JobSections(*certificate) +
            DetailsSection(*certificate) + "</article>\n";
  }
  return page + "</body></html>\n";
}

}  // namespace et
