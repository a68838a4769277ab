#pragma once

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
// With `salvages`, a fault among the nodes costs only the node that it is in, and a warning.
Trace ReadTrace(ByteSource& source, const ProgressCallback& on_progress = {},
                const Limits& limits = {}, bool salvages = false);
Trace ReadTrace(const std::filesystem::path& file, const ProgressCallback& on_progress = {},
                const Limits& limits = {}, bool salvages = false);
Trace ParseTrace(std::string text);

// Where a node stands in a trace's text.
struct NodeText {
  std::size_t begin = 0;  // With the white space before it.
  std::size_t end = 0;
  // These are empty for a node that is not JSON.
  std::optional<NodeId> id;
  std::string_view name;
  std::size_t parent_key_end = 0;  // Its parent's id follows; 0 if it has none.
};

// Visits each node up to the last whole one, and goes on past those that are not JSON.
void ForEachNodeText(std::string text, const std::function<void(const NodeText&)>& visit);

}  // namespace et
