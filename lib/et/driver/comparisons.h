#ifndef ET_DRIVER_COMPARISONS_H_
#define ET_DRIVER_COMPARISONS_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "et/base/finding.h"
#include "et/driver/rank_result.h"
#include "et/trace/trace.h"

// Checks between runs of one rank. Their findings have no rank yet.
namespace et {

// REPLAY-012: `combined` ran what the other two did, each node once, in the same order.
Findings CompareModes(const RankResult& compute, const RankResult& comm,
                      const RankResult& combined);

// REPLAY-013: the operators' checksums agree, but for what threads adding in another order change.
Findings CompareRecycling(const RankResult& recycled, const RankResult& kept);

// Where two runs of one request first differ in any bit of a checksum.
std::optional<std::string> FindUnrepeatable(std::span<const RankResult> first,
                                            std::span<const RankResult> second);

// REPLAY-014: each operator that ran as recorded is in `recording`, with the same tensor shapes
// and dtypes.
Findings CompareRecording(const Trace& original, const RankResult& replay, const Trace& recording);

// An operator's name with the dtypes and shapes of its inputs.
std::string TensorSignature(const Node& node);

// The operators that ran with their recorded shapes, untranslated.
std::vector<NodeIndex> RunAsRecorded(const Trace& original, const RankResult& replay);

}  // namespace et

#endif  // ET_DRIVER_COMPARISONS_H_
