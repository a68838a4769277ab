#pragma once

#include "et/base/result.h"
#include "et/replay/arguments.h"

namespace et {

// Gives a dynamically quantized layer its weights, which a trace holds only as "<Object>". Their
// shape follows from those of the layer's input and result.
Status PackWeights(const Node& node, BoundArguments& arguments);

}  // namespace et
