#include <gtest/gtest.h>

#include "support/edited_job.h"
#include "support/programs.h"

namespace et {
namespace {

constexpr bool kTie = true;

// NCCL traces in schemas 1.0.1, 1.0.2 and 1.1.1.
std::vector<Defect> Defects() {
  return {
      {"FlatNodeWithoutParent",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1246,)~", R"~("parent")~", R"~("mother")~"}},
       "FILE-004"},
      {"FlatNodeWithoutShapes",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1246,)~", "input_shapes", "sizes"}},
       "FILE-004"},
      {"FlatShapeAgainstCount",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1246,)~", "[[[394241]]", "[[[394240]]"}},
       "TENSOR-001"},
      {"RecordOfUnknownName",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1246,)~", R"~("allreduce")~", R"~("allshuffle")~"}},
       "COMM-001"},
      {"RecordWithoutName",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1246,)~", R"~("allreduce")~", "7"}},
       "COMM-001"},
      {"RecordedSplitsDoNotAddUp",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1103,)~", "[96,224", "[97,224"}},
       "COMM-005"},
      {"RecordAgainstItsOperator",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1246,)~", "394241", "394240"}},
       "COMM-007"},
      {"ResizedOfEight",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1246,)~", "394241", "394240"}, {R"~("id": 1245,)~", "394241", "394240"}},
       "MATCH-004"},
      {"RetypedOfEight",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1246,)~", "(float)", "(int)"}, {R"~("id": 1245,)~", "(float)", "(int)"}},
       "MATCH-003"},
      {"RemovedOfEight",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1246,)~", "record_param_comms", "removed"},
        {R"~("id": 1245,)~", "c10d::allreduce_", "removed"}},
       "MATCH-006"},
      {"AllToAllSendsOtherSizes",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1103,)~", "[96,224", "[224,96"}},
       "MATCH-008"},
      {"OtherKindOfEight",
       "public/dlrm_8r",
       3,
       {{R"~("id": 1246,)~", R"~("allreduce")~", R"~("allreduce_coalesced")~"},
        {R"~("id": 1245,)~", "c10d::allreduce_", "c10d::allreduce_coalesced_"}},
       "MATCH-002"},
      {"TensorParallelResized",
       "public/megatron_8r",
       5,
       {{R"~("allreduce")~", "(c10::Half)", "(c10::BFloat16)"},
        {R"~("c10d::allreduce_")~", "(c10::Half)", "(c10::BFloat16)"}},
       "MATCH-003"},
      {"RecordedAsAnotherMember",
       "public/resnet_ddp_2r",
       1,
       {{R"~("allreduce",[])~", R"~(,1,"allreduce")~", R"~(,0,"allreduce")~"}},
       "COMM-009"},
      {"GroupReachesPastTheJob",
       "public/resnet_ddp_2r",
       1,
       {{R"~("broadcast",[])~", "0,1,2]", "0,2,2]"}},
       "COMM-009"},
      {"OtherRoot",
       "public/resnet_ddp_2r",
       1,
       {{R"~("broadcast",[])~", R"~(,0,"broadcast")~", R"~(,1,"broadcast")~"},
        {R"~("c10d::broadcast_")~", R"~("<Object>",0,)~", R"~("<Object>",1,)~"}},
       "MATCH-005",
       kTie},
      {"RecordedRootOutsideGroup",
       "public/resnet_ddp_2r",
       1,
       {{R"~("broadcast",[])~", R"~(,0,"broadcast")~", R"~(,2,"broadcast")~"},
        {R"~("c10d::broadcast_")~", R"~("<Object>",0,)~", R"~("<Object>",2,)~"}},
       "COMM-004"},
      {"NamedCountAgainstTensor",
       "public/resnet_1.1.1",
       0,
       {{R"~("broadcast",[])~", R"~("value": 53120)~", R"~("value": 53121)~"}},
       "COMM-007"},
      {"NamedDTypeAgainstTensor",
       "public/resnet_1.1.1",
       0,
       {{R"~("broadcast",[])~", R"~("Float")~", R"~("Half")~"}},
       "COMM-007"},
      {"NamedKindAgainstArgument",
       "public/resnet_1.1.1",
       0,
       {{R"~("broadcast",[])~", R"~("value": "broadcast")~", R"~("value": "reduce")~"}},
       "COMM-007"},
  };
}

using NcclDefect = testing::TestWithParam<Defect>;

TEST_P(NcclDefect, IsRejectedWithItsRuleAndRank) {
  if (Corpus("").empty()) GTEST_SKIP() << "ET_CORPUS_DIR is not set";
  ExpectRejected(Corpus(GetParam().job), GetParam());
}

INSTANTIATE_TEST_SUITE_P(Seeded, NcclDefect, testing::ValuesIn(Defects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace et
