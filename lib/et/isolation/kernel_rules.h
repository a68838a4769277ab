#ifndef ET_ISOLATION_KERNEL_RULES_H_
#define ET_ISOLATION_KERNEL_RULES_H_

#include "et/isolation/isolation.h"

namespace et {

// Binds the calling process and its descendants for good. It must have a tracer by now. Throws
// std::system_error if the kernel will not.
void ImposeKernelRules(const Isolation& isolation);

}  // namespace et

#endif  // ET_ISOLATION_KERNEL_RULES_H_
