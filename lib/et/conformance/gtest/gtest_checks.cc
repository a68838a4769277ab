#include "et/conformance/gtest/gtest_checks.h"

#include <gtest/gtest.h>

#include <utility>

namespace et {
namespace {

class CheckTest : public testing::Test {
 public:
  CheckTest(Session& session, std::string name, std::function<void(const CheckResult&)> on_result)
      : session_(session), name_(std::move(name)), on_result_(std::move(on_result)) {}

 private:
  void TestBody() override {
    const CheckResult result = session_.RunCheck(name_);
    on_result_(result);
    std::string text;
    for (const std::string& complaint : result.complaints) text += complaint + "\n";
    if (result.outcome == CheckOutcome::kFailed) GTEST_FAIL() << text;
    if (result.outcome != CheckOutcome::kPassed) {
      GTEST_SKIP() << ToString(result.outcome) << ": " << text << result.detail;
    }
  }

  Session& session_;
  std::string name_;
  std::function<void(const CheckResult&)> on_result_;
};

}  // namespace

void RegisterChecks(Session& session, const std::string& prefix,
                    const std::function<void(const CheckResult&)>& on_result) {
  for (const std::string& name : session.CheckNames()) {
    const std::size_t dot = name.find('.');
    testing::RegisterTest((prefix + name.substr(0, dot)).c_str(), name.substr(dot + 1).c_str(),
                          nullptr, nullptr, "et_conformance", 0, [&session, name, on_result] {
                            return new CheckTest(session, name, on_result);
                          });
  }
}

}  // namespace et
