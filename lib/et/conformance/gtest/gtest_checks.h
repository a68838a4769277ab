#pragma once

#include <functional>
#include <string>

#include "et/conformance/session.h"

namespace et {

// Registers each check of `session` as a GoogleTest test, with `prefix` before its suite's name.
// A check that neither passes nor fails is a skipped test. `session` must outlive RUN_ALL_TESTS.
void RegisterChecks(Session& session, const std::string& prefix,
                    const std::function<void(const CheckResult&)>& on_result);

}  // namespace et
