#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "et/param/command.h"
#include "et/testing/matchers.h"

namespace et {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(ReplayConfig, NamesWhatIsWrongWithIt) {
  EXPECT_THAT(ParseReplayConfig("{"), FailsWith(HasSubstr("not JSON")));
  EXPECT_THAT(ParseReplayConfig("[]"), FailsWith(HasSubstr("skip nodes")));
  EXPECT_THAT(ParseReplayConfig(R"({"skip nodes": {}, "import modules": [1]})"),
              FailsWith(HasSubstr("list of names")));
}

TEST(ReplayConfig, KeepsAllElseWhenUpdated) {
  Findings findings;
  findings.Add(Rule::kStoodIn, 1, "new reason", "a::old");
  findings.Add(Rule::kStoodIn, 2, "why", "a::new");
  findings.Add(Rule::kSkipped, 3, "why", "a::other");
  const std::string updated =
      WithStandInsSkipped(R"({"owner": "me", "skip nodes": {"a::old": "kept"}})", findings);
  EXPECT_THAT(ParseReplayConfig(updated)->skipped, ElementsAre("a::old", "a::new"));
  EXPECT_THAT(updated, AllOf(HasSubstr("owner"), HasSubstr("kept"), Not(HasSubstr("new reason"))));
}

}  // namespace
}  // namespace et
