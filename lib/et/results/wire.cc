#include "et/results/wire.h"

#include <nlohmann/json.hpp>

// NOLINTBEGIN(*-identifier-naming): the library looks for these names.
template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(nlohmann::json& out, const std::optional<T>& value) {
    if (value) out = *value;
  }
  static void from_json(const nlohmann::json& in, std::optional<T>& value) {
    if (!in.is_null()) value = in.get<T>();
  }
};

namespace et {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Error, fault, message)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Place, rank, node)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, rule, place, message, involves, subject, count)

void to_json(nlohmann::json& out, const Findings& findings) {
  out = std::vector(findings.begin(), findings.end());
}

void from_json(const nlohmann::json& in, Findings& findings) {
  for (const nlohmann::json& finding : in) findings.Add(finding.get<Finding>());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RecordedGroup, name, address, size, start, stride, own_position,
                                   is_default)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Collective, node, kind, dtype, mixed_dtypes, in_numel, out_numel,
                                   in_splits, out_splits, in_rows, out_rows, root, peer, tag,
                                   reduction, group, is_from_nccl, waited_after, batch)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeclaredGroup, name, address, members, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankComms, rank, groups, collectives)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClassCounts, counts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Account, nodes, operators, collectives)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cost, flops, comm_bytes, peak_bytes, recycled_peak_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProfilerStep, number, begin, end, operators)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankSummary, file, schema, is_whole, findings, comms, account,
                                   cost, profiler_steps, profiler_step)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Digest, hash, samples)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallDigests, sent, received)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Checksum, node, sum, magnitude)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Span, kind, node, name, start_us, duration_us, original_us,
                                   allocated_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Membership, position, group_size)

void to_json(nlohmann::json& out, const CallTime& time) {
  out = std::array{time.launch_us, time.waited_us, time.latency_us};
}

void from_json(const nlohmann::json& in, CallTime& time) {
  time = {in.at(0).get<float>(), in.at(1).get<float>(), in.at(2).get<float>()};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReplayedCall, collective, membership, group, labels, times)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OriginalTime, file, step_ms, fault)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankResult, rank, finished, error, host, local_rank, device,
                                   backend, account, findings, iteration_ms, timeline, calls,
                                   groups, original, planning_ms, allocation_ms, predicted_bytes,
                                   peak_bytes, device_peak_bytes, substituted, executed,
                                   run_as_recorded, digests, checksums, non_finite_outputs)
// NOLINTEND(*-identifier-naming)

namespace {

// MessagePack, since samples may be NaN and labels need not be UTF-8.
std::string Pack(const nlohmann::json& value) {
  std::string bytes;
  nlohmann::json::to_msgpack(value, bytes);
  return bytes;
}

template <typename T>
Result<T> Unpack(std::string_view bytes) {
  try {
    return nlohmann::json::from_msgpack(bytes).get<T>();
  } catch (const nlohmann::json::exception& error) {
    return MachineError(std::string("a rank's message is unreadable; are all ranks one build? ") +
                        error.what());
  }
}

}  // namespace

std::string Encode(const std::vector<RankSummary>& summaries) { return Pack(summaries); }
std::string Encode(const std::vector<RankResult>& results) { return Pack(results); }

Result<std::vector<RankSummary>> DecodeSummaries(std::string_view bytes) {
  return Unpack<std::vector<RankSummary>>(bytes);
}
Result<std::vector<RankResult>> DecodeResults(std::string_view bytes) {
  return Unpack<std::vector<RankResult>>(bytes);
}

}  // namespace et
