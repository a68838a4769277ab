#pragma once

#include <gmock/gmock.h>

#include <optional>
#include <string>

#include "et/base/finding.h"
#include "et/base/result.h"

namespace et {

// Matches a Finding that has this rule id ("COMM-004") and a message that matches `message`.
MATCHER_P2(IsFinding, id, message,
           "is " + std::string(id) + " with a message that " +
               ::testing::DescribeMatcher<const std::string&>(message)) {
  return Describe(arg.rule).id == id &&
         ::testing::ExplainMatchResult(message, arg.message, result_listener);
}

// Matches a Finding at exactly this rank and node. std::nullopt means that the finding has none.
inline auto IsAt(std::optional<int> rank, std::optional<NodeId> node) {
  return ::testing::Field("place", &Finding::place,
                          ::testing::AllOf(::testing::Field("rank", &Place::rank, rank),
                                           ::testing::Field("node", &Place::node, node)));
}

MATCHER(IsOk, negation ? "fails" : "succeeds") {
  if (!arg.ok()) *result_listener << "which fails with: " << arg.error();
  return arg.ok();
}

// Matches a Result or Status that holds an error whose message matches `message`.
MATCHER_P(FailsWith, message,
          "fails with a message that " + ::testing::DescribeMatcher<const std::string&>(message)) {
  if (arg.ok()) {
    *result_listener << "which succeeds";
    return false;
  }
  *result_listener << "which fails with: " << arg.error();
  return ::testing::Value(arg.error().message, message);
}

}  // namespace et
