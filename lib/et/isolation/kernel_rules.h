#pragma once

#include "et/isolation/isolation.h"

namespace et {

// Binds the calling process and its descendants for good. It must have a tracer by now. Throws
// std::system_error if the kernel will not.
void ImposeKernelRules(const Isolation& isolation);

}  // namespace et
