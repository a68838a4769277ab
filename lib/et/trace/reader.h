#ifndef ET_TRACE_READER_H_
#define ET_TRACE_READER_H_

#include <filesystem>
#include <functional>
#include <string>

#include "et/base/byte_source.h"
#include "et/base/limits.h"
#include "et/trace/trace.h"

namespace et {

// Told the share of the work done, from 0 to 1.
using ProgressCallback = std::function<void(double)>;

// Reads a trace one node at a time, never holding the whole file. These cannot fail: whatever is
// wrong goes to the trace's findings, and the nodes read before a fatal fault are kept. Past a
// limit none are.
Trace ReadTrace(ByteSource& source, const ProgressCallback& on_progress = {},
                const Limits& limits = {});
Trace ReadTrace(const std::filesystem::path& file, const ProgressCallback& on_progress = {},
                const Limits& limits = {});
Trace ParseTrace(std::string text);

}  // namespace et

#endif  // ET_TRACE_READER_H_
