#pragma once

#include <ATen/record_function.h>

#include <string>

#include "et/record/hidden_numbers.h"
#include "et/record/job_host.h"

namespace et {

// The arguments of a call that is beginning. The dispatcher's stack may hold other values too.
c10::ArrayRef<const c10::IValue> InputsOfCall(const at::RecordFunction& call);

// The `inputs` record, with the values that the trace loses: exact floats, Python numbers passed as
// tensors, and tensors that decide how much work the operator does. If `hidden` is null, it has
// other integer tensors too. Empty if there is nothing to save.
std::string InputsRecord(const at::RecordFunction& call, HiddenNumbers* hidden, JobHost& host);

}  // namespace et
