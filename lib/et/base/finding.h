#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "et/base/rule.h"
#include "et/base/source_location.h"

namespace et {

using NodeId = std::int64_t;

struct Place {
  std::optional<int> rank;
  std::optional<NodeId> node;

  bool operator==(const Place&) const = default;
};

// The findings with one message that were folded into another.
struct Repeats {
  std::string message;
  std::vector<std::vector<Place>> places;  // Of each: its place, and then those that it involves.
};

struct Finding {
  Rule rule = Rule::kMissingRank;
  Place place;  // Between ranks: the odd one out, or nowhere for a tie.
  std::string message;
  std::vector<Place> involves;   // Every side of a finding between ranks.
  std::string subject;           // Repeats of a rule with one subject on one rank are folded.
  std::int64_t count = 1;        // This finding and the repeats folded into it.
  std::vector<Repeats> repeats;  // Only the first few hundred messages are kept.
  std::string advice;            // What to try, where that is not the rule's remedy.
  // The entries of an expected-failure list that match it. Findings fold only if these are equal.
  std::vector<int> naming_entries;
  std::optional<SourceLocation> source;  // Of its place, if the recorder's notes tell.

  Severity severity() const { return Describe(rule).severity; }
  std::string_view remedy() const { return advice.empty() ? Describe(rule).remedy : advice; }
};

std::ostream& operator<<(std::ostream& out, const Finding& finding);

// Findings in the order first seen, with repeats folded so that a file with one fault in a
// million nodes costs one entry.
class Findings {
 public:
  void Add(Finding finding);
  // A finding about one node of a trace whose rank `Merge` supplies later.
  void Add(Rule rule, std::optional<NodeId> node, std::string message, std::string subject = {});

  // Adds `other`, giving `rank` to those of its findings that have none.
  void Merge(const Findings& other, std::optional<int> rank = std::nullopt);

  // Gives a source to each finding that has none, if `find` knows one.
  void Locate(const std::function<const SourceLocation*(const Place&)>& find);

  // For the finding that is the cause of the others.
  void Prepend(Finding finding);

  Findings Where(const std::function<bool(const Finding&)>& keeps) const;
  Findings Without(Rule rule) const {
    return Where([rule](const Finding& finding) { return finding.rule != rule; });
  }

  bool Has(Severity severity) const;
  bool Has(Rule rule) const;

  using value_type = Finding;
  using const_iterator = std::vector<Finding>::const_iterator;
  const_iterator begin() const { return findings_.begin(); }
  const_iterator end() const { return findings_.end(); }
  bool empty() const { return findings_.empty(); }
  std::size_t size() const { return findings_.size(); }

 private:
  std::vector<Finding> findings_;
  std::map<std::tuple<Rule, std::optional<int>, std::string, std::vector<int>>, std::size_t>
      positions_;
};

}  // namespace et
