#pragma once

#include <chrono>
#include <ostream>
#include <string>

#include "et/trace/reader.h"

namespace et {

// A callback that draws a bar on `terminal` once the work has taken `delay`, and erases it when
// its last copy is destroyed. Quick work shows nothing.
ProgressCallback MakeProgressBar(std::ostream& terminal, const std::string& label,
                                 std::chrono::milliseconds delay = std::chrono::seconds(1));

}  // namespace et
