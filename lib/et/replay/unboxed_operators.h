#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <memory>

#include "et/replay/arguments.h"
#include "et/replay/operators.h"

namespace et {

// Calls `handle` as C++ does, since boxing would be a tenth of a tiny operator's time. Null unless
// it is ATen's, writes no input, returns one tensor and has one of the commonest signatures.
std::unique_ptr<BoundOperator> BindUnboxed(const c10::OperatorHandle& handle,
                                           const BoundArguments& arguments);

}  // namespace et
