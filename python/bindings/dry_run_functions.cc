#include "dry_run_functions.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <utility>

#include "et/dry_run/dry_run.h"
#include "et/dry_run/memory.h"

namespace et {
namespace {

namespace nb = nanobind;

// In the shape of torch.cuda.memory_stats_as_nested_dict().
nb::dict MemoryStats(int gpu) {
  CachingAllocator::Statistics all;
  dry_run::WithGpuBooks(gpu, [&](const CachingAllocator& books) { all = books.statistics(); });
  const auto one = [](const CachingAllocator::Statistic& statistic) {
    nb::dict numbers;
    numbers["current"] = statistic.current;
    numbers["peak"] = statistic.peak;
    numbers["allocated"] = statistic.allocated;
    numbers["freed"] = statistic.freed;
    return numbers;
  };
  nb::dict stats;
  // A block is active until other streams are done with it, and in a dry run they always are.
  for (const auto& [name, pools] : {std::pair("allocation", all.allocation),
                                    {"active", all.allocation},
                                    {"segment", all.segment},
                                    {"inactive_split", all.inactive_split},
                                    {"allocated_bytes", all.allocated_bytes},
                                    {"active_bytes", all.allocated_bytes},
                                    {"reserved_bytes", all.reserved_bytes},
                                    {"inactive_split_bytes", all.inactive_split_bytes},
                                    {"requested_bytes", all.requested_bytes}}) {
    nb::dict by_pool;
    by_pool["all"] = one(pools[0]);
    by_pool["small_pool"] = one(pools[1]);
    by_pool["large_pool"] = one(pools[2]);
    stats[name] = by_pool;
  }
  stats["oversize_allocations"] = one({});
  stats["oversize_segments"] = one({});
  stats["max_split_size"] = -1;
  stats["num_alloc_retries"] = all.retries;
  stats["num_ooms"] = all.refusals;
  stats["num_sync_all_streams"] = all.retries;
  stats["num_device_alloc"] = all.segment[0].allocated;
  stats["num_device_free"] = all.segment[0].freed;
  return stats;
}

nb::dict MemoryUse() {
  const dry_run::GpuMemoryUse use = dry_run::GpuMemoryUseSoFar();
  nb::dict facts;
  facts["gpu_memory"] = use.peak_allocated;
  facts["index"] = use.gpu;
  facts["reserved"] = use.peak_reserved;
  facts["file"] = use.source.file;
  facts["line"] = use.source.line;
  facts["user_file"] = use.source.user_file;
  facts["user_line"] = use.source.user_line;
  return facts;
}

}  // namespace

void DefineDryRun(nb::module_& module, JobHost& host) {
  module.def("skip_large_kernels", [&] { dry_run::SkipLargeKernels(host); });
  module.def("before_kernels", dry_run::BeforeKernels);
  module.def("stand_in_for_backends", [&](int rank, const std::filesystem::path& log) {
    dry_run::StandInForBackends(rank, log, host);
  });
  module.def("use_nccl_checks", dry_run::UseNcclChecks);
  module.attr("MAX_REAL_BYTES") = dry_run::kMaxRealBytes;
  module.def("report_position", dry_run::ReportPosition);
  module.def("report_exit", dry_run::ReportExit);
  module.def("await_other_ranks", dry_run::AwaitOtherRanks,
             nb::call_guard<nb::gil_scoped_release>());
  module.def("stand_in_for_gpus", [](int count, int major, bool is_general) {
    dry_run::StandInForGpus(count);
    dry_run::ChooseKernelsAsOnGpus({major, is_general});
  });
  module.def("set_gpu_capacity",
             [&](std::int64_t bytes, std::size_t workspace, bool is_kept, bool reuses_newest) {
               dry_run::SetGpuCapacity(bytes, {workspace, is_kept}, reuses_newest, host);
             });
  module.def("show_gpus", dry_run::ShowGpus);
  module.def("memory_stats", MemoryStats);
  module.def("memory_use", MemoryUse);
  for (const auto& [name, method] : {std::pair("empty_cache", &CachingAllocator::EmptyCache),
                                     {"reset_peaks", &CachingAllocator::ResetPeaks},
                                     {"reset_totals", &CachingAllocator::ResetTotals}}) {
    module.def(name, [method](int gpu) { dry_run::WithGpuBooks(gpu, method); });
  }
  module.def("hold_pool", [](int gpu, std::int64_t pool, bool holds) {
    dry_run::WithGpuBooks(gpu, [&](CachingAllocator& books) {
      holds ? books.HoldPool(pool) : books.ReleasePool(pool);
    });
  });
  module.def("set_fused", dry_run::SetFused);
  module.def("set_capturing_pool", dry_run::SetCapturingPool);
  module.def("note_read_of", dry_run::NoteReadOf);
  module.def("is_unknown", dry_run::IsUnknownAt);
  module.def("history_of", dry_run::HistoryAt);
  module.attr("LOST_HISTORY") = dry_run::kLostHistory;
  module.def("forget_values_of", dry_run::ForgetValuesOf);
  module.def("resize_storage", dry_run::ResizeStorage);
}

}  // namespace et
