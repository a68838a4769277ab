#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/param/command.h"
#include "et/testing/matchers.h"

namespace et {
namespace {

Result<ReplayCommand> Interpreted(const GivenFlags& given, Front front = Front::kEtReplay) {
  ReplayCommand command = DefaultCommand(front);
  if (const Status status = InterpretFlags(given, command); !status.ok()) return status.error();
  return command;
}

TEST(ParamCommand, CommReplayRunsOnlyCommunicationOfTheWorkingFolder) {
  const ReplayRequest request = Interpreted({}, Front::kCommReplay)->request;
  EXPECT_EQ(request.path, ".");
  EXPECT_EQ(request.job.plan.mode, Mode::kComm);
  EXPECT_THAT(Interpreted({}), FailsWith(testing::HasSubstr("--trace-path is required")));
}

TEST(ParamCommand, ASwitchTakesZeroAsOff) {
  EXPECT_TRUE(Interpreted({{"--input", "a"}, {"--blocking", "1"}})->request.edits.blocks);
  EXPECT_FALSE(Interpreted({{"--input", "a"}, {"--blocking", "0"}})->request.edits.blocks);
}

TEST(ParamCommand, NamesWhatCannotBeMeant) {
  using testing::HasSubstr;
  EXPECT_THAT(Interpreted({{"--input", "s3://bucket/a"}}), FailsWith(HasSubstr("is a URL")));
  EXPECT_THAT(Interpreted({{"--input", "a"}, {"--cpu", ""}, {"--device", "cuda"}}),
              FailsWith(HasSubstr("both the CPU and a GPU")));
  EXPECT_THAT(Interpreted({{"--input", "a"}, {"--allow-ops", "all_reduce,sum"}}),
              FailsWith(HasSubstr("sum is not a collective")));
}

}  // namespace
}  // namespace et
