#include "et/replay/generate_io_tensors.h"

namespace et {

IoTensors GenerateIoTensors(const Step& step, Frame& frame) {
  IoTensors tensors;
  for (const ValueIndex input : step.inputs) tensors.inputs.push_back(frame.Supply(input));
  for (const ValueIndex output : step.outputs) tensors.outputs.push_back(frame.Supply(output));
  return tensors;
}

}  // namespace et
