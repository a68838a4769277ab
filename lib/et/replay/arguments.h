#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <c10/util/SmallVector.h>

#include <cstdint>

#include "et/backend/device.h"
#include "et/base/result.h"
#include "et/ops/op_traits.h"
#include "et/trace/trace.h"

namespace et {

// An argument that holds tensors. They are taken from the Frame at each call.
struct TensorArgument {
  enum class Form : std::uint8_t { kTensor, kList, kOptionalList };

  std::size_t position = 0;
  Form form = Form::kTensor;
  c10::SmallVector<int, 2> inputs;  // Indices into TensorsOf(node.inputs); -1 for None.
};

// A call's arguments. They are stored inline, so that a small call can be prefetched in one piece.
struct BoundArguments {
  c10::SmallVector<c10::IValue, 4> constants;  // Every argument, with None in place of the tensors.
  c10::SmallVector<TensorArgument, 2> tensors;
};

// Gives each argument of `schema` the recorded input of the same name, else its default, so that
// traces from older and newer PyTorch versions work. Fails if the inputs do not fit `schema`.
Result<BoundArguments> BindArguments(const Node& node, const c10::FunctionSchema& schema,
                                     const Translation* translation, const Device& device,
                                     Rounding rounding);

// Generates packed weights for a dynamically quantized layer, as a trace records only "<Object>".
// Their shape follows from the shapes of the layer's input and result.
Status PackWeights(const Node& node, BoundArguments& arguments);

}  // namespace et
