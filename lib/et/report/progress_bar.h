#pragma once

#include <chrono>
#include <ostream>
#include <string>

#include "et/trace/reader.h"

namespace et {

// Returns a callback that draws a progress bar on `terminal` once `delay` has passed, so quick work
// shows nothing. The bar is erased when the last copy of the callback is destroyed.
ProgressCallback MakeProgressBar(std::ostream& terminal, const std::string& label,
                                 std::chrono::milliseconds delay = std::chrono::seconds(1));

}  // namespace et
