#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/record/label_names.h"

namespace et {
namespace {

TEST(LabelNames, KeepPyTorchsOwnAndNumberTheJobs) {
  LabelNames names;
  const auto renamed = [&](std::string_view name) {
    return names.Rename(name, at::RecordScope::USER_SCOPE);
  };
  EXPECT_EQ(renamed("ProfilerStep#3"), "ProfilerStep#3");
  EXPECT_EQ(renamed("Optimizer.step#AdamW.step"), "Optimizer.step#AdamW.step");
  EXPECT_EQ(renamed("secret"), "name_0");
  EXPECT_EQ(renamed("other"), "name_1");
  EXPECT_EQ(renamed("secret"), "name_0");
}

TEST(LabelNames, HideTheJobsWordsInALabelThatLooksLikePyTorchs) {
  LabelNames names;
  for (const char* const name :
       {"ProfilerStep#secret", "gloo:secret", "FSDP::all_gather (secret)", "secretBackward",
        "Optimizer.step#secret.step", "autograd::engine::evaluate_function: secretBackward"}) {
    for (const auto scope : {at::RecordScope::USER_SCOPE, at::RecordScope::FUNCTION,
                             at::RecordScope::BACKWARD_FUNCTION}) {
      EXPECT_THAT(names.Rename(name, scope), testing::Not(testing::HasSubstr("secret")));
    }
  }
}

}  // namespace
}  // namespace et
