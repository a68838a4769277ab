#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/param/command.h"
#include "et/testing/matchers.h"

namespace et {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Respelling : public testing::Test {
 protected:
  Result<std::vector<std::string>> Respell(const std::vector<std::string>& arguments,
                                           bool takes_prefixes = true) {
    const std::vector<std::string> known = {"--iter", "--trace-path", "--warmup-iter"};
    return RespellFlags(arguments, known, takes_prefixes, notices_);
  }

  std::vector<std::string> notices_;
};

TEST_F(Respelling, TakesUnderscoresAndOldNamesAndLeavesValuesAlone) {
  EXPECT_THAT(*Respell({"--trace_path=a_b", "--num_replays", "3", "--no-warm-up"}),
              ElementsAre("--trace-path=a_b", "--iter", "3", "--warmup-iter=0"));
  EXPECT_TRUE(notices_.empty());
}

TEST_F(Respelling, DropsAFlagWithoutEffectWithItsValuesAndSaysSo) {
  EXPECT_THAT(*Respell({"--use-perf-logger", "a", "b", "--iter", "1", "--rows", "4", "job"}),
              ElementsAre("--iter", "1", "job"));
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("--use-perf-logger has no effect"),
                                    HasSubstr("--rows has no effect")));
}

TEST_F(Respelling, CompletesAPrefixOnlyWhereParamDid) {
  EXPECT_THAT(*Respell({"--trace"}), ElementsAre("--trace-path"));
  EXPECT_THAT(Respell({"--trace"}, false), FailsWith(HasSubstr("did you mean --trace-path?")));
  EXPECT_THAT(Respell({"--profile"}), FailsWith(HasSubstr("is not a flag")));
}

TEST_F(Respelling, RefusesWhatItCannotHonour) {
  EXPECT_THAT(Respell({"--generator"}), FailsWith(HasSubstr("no code is generated")));
}

TEST(RankRanges, IncludeBothEnds) {
  EXPECT_EQ(ParseRankRanges("0:3,5"), (std::vector<std::pair<int, int>>{{0, 3}, {5, 5}}));
  for (const char* const text : {"3:0", "-1", "a", "1:"}) {
    EXPECT_FALSE(ParseRankRanges(text)) << text;
  }
}

}  // namespace
}  // namespace et
