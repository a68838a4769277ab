// --replayer, with et_replay and with replayers that are wrong in one way.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "support/script.h"

namespace et {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::FieldsAre;
using testing::HasSubstr;

class OtherReplayer : public Script {
 protected:
  Ending Judge(const std::string& job, const std::string& flags = "") {
    return Sh("et_conformance " + job +
              " --replayer 'et_replay --trace-path {trace} --et --output-path {out} " + flags +
              "'");
  }
};

class OurReplayer : public OtherReplayer, public testing::WithParamInterface<std::string> {};

TEST_P(OurReplayer, IsCertified) {
  EXPECT_THAT(Judge(GetParam()), FieldsAre(0, EndsWith("certified (replay)\n")));
}

INSTANTIATE_TEST_SUITE_P(Fixtures, OurReplayer,
                         testing::Values("autocast_attention", "built_nccl_2r", "collectives_3r",
                                         "data_dependent", "ddp_2r", "fsdp_nccl_2r", "two_steps",
                                         "view_then_inplace"));

TEST_F(OtherReplayer, OneThatDropsTheOptimizerIsRejected) {
  EXPECT_THAT(Judge("mlp_step", "--skip aten::_foreach_addcdiv_"),
              FieldsAre(1, AllOf(HasSubstr("REPLAY-027"), HasSubstr("is lost"))));
}

TEST_F(OtherReplayer, OneThatSkipsCollectivesOrComputeIsRejected) {
  EXPECT_THAT(Judge("ddp_2r", "-m comp"),
              FieldsAre(1, AllOf(HasSubstr("REPLAY-028"), HasSubstr("is lost"))));
  EXPECT_THAT(Judge("ddp_2r", "-m comm"), FieldsAre(1, HasSubstr("REPLAY-029")));
}

TEST_F(OtherReplayer, OneThatFailsOrStallsIsNamed) {
  EXPECT_THAT(Sh("et_conformance mlp_step --replayer 'echo no GPU for {out}; exit 9'"),
              FieldsAre(1, HasSubstr("ended with status 9; it last printed: no GPU")));
  EXPECT_THAT(Sh("et_conformance mlp_step --timeout 0.2 --replayer 'sleep 600; : {out}'"),
              FieldsAre(1, HasSubstr("did not end")));
  EXPECT_THAT(Sh("et_conformance mlp_step --replayer 'no_such_program {out}'"),
              FieldsAre(2, HasSubstr("cannot be started")));
}

TEST_F(OtherReplayer, APathStaysText) {
  ASSERT_EQ(Sh("cp -rL mlp_step 'a b;$(touch hit)'").status, 0);
  EXPECT_EQ(Sh(R"(et_conformance a\ b* --replayer 'cp "{trace}"/* {out}')").status, 0);
  EXPECT_FALSE(std::filesystem::exists(File("hit")));
}

}  // namespace
}  // namespace et
