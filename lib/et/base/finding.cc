#include "et/base/finding.h"

#include <algorithm>
#include <utility>

#include "et/base/text.h"

namespace et {

std::ostream& operator<<(std::ostream& out, const Finding& finding) {
  if (finding.place.rank) out << "rank " << *finding.place.rank << ": ";
  if (finding.place.node) out << "node " << *finding.place.node << ": ";
  out << ToString(finding.severity()) << ' ' << Describe(finding.rule).id << ": "
      << Printable(finding.message);
  if (finding.count > 1) out << " (and " << finding.count - 1 << " more like it)";
  return out;
}

void Findings::Add(Finding finding) {
  const auto [position, is_new] =
      positions_.try_emplace({finding.rule, finding.place.rank, finding.subject}, findings_.size());
  if (is_new) {
    findings_.push_back(std::move(finding));
  } else {
    findings_[position->second].count += finding.count;
  }
}

void Findings::Add(Rule rule, std::optional<NodeId> node, std::string message,
                   std::string subject) {
  Add({.rule = rule,
       .place = {.node = node},
       .message = std::move(message),
       .subject = std::move(subject)});
}

void Findings::Merge(const Findings& other, std::optional<int> rank) {
  for (Finding finding : other) {
    if (!finding.place.rank && finding.involves.empty()) finding.place.rank = rank;
    Add(std::move(finding));
  }
}

bool Findings::Has(Severity severity) const {
  return std::ranges::find(findings_, severity, &Finding::severity) != findings_.end();
}

bool Findings::Has(Rule rule) const {
  return std::ranges::find(findings_, rule, &Finding::rule) != findings_.end();
}

}  // namespace et
