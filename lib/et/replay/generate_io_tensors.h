#pragma once

#include "et/backend/comm_backend.h"
#include "et/replay/frame.h"

namespace et {

// The buffers of a collective's step. In combined mode they are the very tensors that compute
// wrote and will read, and nothing is allocated; in comm-only mode they are fresh ones.
IoTensors GenerateIoTensors(const Step& step, Frame& frame);

}  // namespace et
