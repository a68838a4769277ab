#pragma once

#include "et/isolation/isolation.h"

namespace et {

// Installs the seccomp filter and the Landlock rules, permanently, for the calling process and its
// descendants. A tracer must already be attached. Throws std::system_error on failure.
void ImposeKernelRules(const Isolation& isolation);

}  // namespace et
