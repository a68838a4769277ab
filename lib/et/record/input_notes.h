#pragma once

#include <ATen/record_function.h>

#include <string>

#include "et/record/hidden_numbers.h"
#include "et/record/job_host.h"

namespace et {

// The arguments of a call that is beginning. The dispatcher may have more on its stack.
c10::ArrayRef<const c10::IValue> InputsOfCall(const at::RecordFunction& call);

// The record of what the trace loses of those arguments; empty if that is nothing. Without
// `hidden` it has all integers too.
std::string InputsRecord(const at::RecordFunction& call, HiddenNumbers* hidden, JobHost& host);

}  // namespace et
