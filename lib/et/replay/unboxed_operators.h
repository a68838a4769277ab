#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <memory>

#include "et/replay/arguments.h"
#include "et/replay/operators.h"

namespace et {

// Calls `handle` without boxing, which would be a tenth of a tiny operator's time. Null unless the
// operator is ATen's, writes no input, returns one tensor and has one of the most common
// signatures.
std::unique_ptr<BoundOperator> BindUnboxed(const c10::OperatorHandle& handle,
                                           const BoundArguments& arguments);

}  // namespace et
