#include "et/replay/packed_weights.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/quantize_per_tensor.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <ATen/record_function.h>

#include <cmath>
#include <exception>
#include <string>
#include <vector>

#include "et/base/text.h"

namespace et {

Status PackWeights(const Node& node, BoundArguments& arguments) {
  const RecordedTensor* const input =
      node.inputs.empty() ? nullptr : TensorOfRank(node.inputs[0], 1);
  const RecordedTensor* const result = FirstResult(node);
  if (input == nullptr || result == nullptr || result->shape().empty() ||
      arguments.constants.size() < 2) {
    return TraceError("the shape of its weights is not recorded");
  }
  try {
    const at::DisableRecordFunctionGuard not_part_of_the_trace;
    const std::int64_t rows = result->shape().back();
    const std::int64_t columns = input->shape().back();
    const double deviation = 1 / std::sqrt(static_cast<double>(columns) + 1);
    at::Tensor weight =
        at::randn({rows, columns}, at::detail::createCPUGenerator(0)).mul_(deviation);
    const std::string packer(InfoOf(node).packs_with);
    if (!packer.ends_with("_fp16")) {
      weight = at::quantize_per_tensor(weight, deviation / 32, 0, at::kQInt8);
    }
    std::vector<c10::IValue> stack = {weight, at::zeros({rows})};
    c10::Dispatcher::singleton().findSchemaOrThrow(packer.c_str(), "").callBoxed(stack);
    arguments.constants[1] = stack.front();
    return Ok();
  } catch (const std::exception& error) {
    return TraceError("its weights cannot be packed: " + std::string(FirstLine(error.what())));
  }
}

}  // namespace et
