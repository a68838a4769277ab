#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "et/base/byte_source.h"
#include "et/base/limits.h"
#include "et/trace/trace.h"

namespace et {

// Receives the fraction of the work done, from 0 to 1.
using ProgressCallback = std::function<void(double)>;

// Reads a trace one node at a time, never holding the whole file. It cannot fail: problems go to
// the trace's findings. The nodes before a fatal error are kept, unless the file exceeds a limit.
// With `salvages`, invalid JSON in a node loses only that node and gives a warning.
Trace ReadTrace(const std::filesystem::path& file, const ProgressCallback& on_progress = {},
                const Limits& limits = {}, bool salvages = false);
Trace ParseTrace(std::string text);

// The position of a node in a trace's text, as byte offsets.
struct NodeText {
  std::size_t begin = 0;  // Includes the white space before the node.
  std::size_t end = 0;
  // The remaining fields are empty if the node is not valid JSON.
  std::optional<NodeId> id;
  std::string_view name;
  std::size_t parent_key_end = 0;  // Where the text of the "ctrl_deps" or "parent" key ends, or 0.
};

// Visits each node up to the last complete one, including nodes that are not valid JSON.
void ForEachNodeText(std::string text, const std::function<void(const NodeText&)>& visit);

}  // namespace et
