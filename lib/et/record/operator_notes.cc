#include "et/record/operator_notes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>

#include <algorithm>
#include <ctime>
#include <vector>

#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"
#include "et/ops/op_traits.h"
#include "et/ops/value_flow.h"
#include "et/record/tensor_access.h"

namespace et {
namespace {

std::int64_t NowNs(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time = {};
  clock_gettime(clock, &time);
  return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
}

std::int64_t ThreadCpuNs() { return NowNs(CLOCK_THREAD_CPUTIME_ID); }

// The number of voluntary context switches of this thread.
std::int64_t Sleeps() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

template <typename Values>
std::optional<c10::Device> GpuAmong(const Values& values) {
  std::optional<c10::Device> gpu;
  for (const c10::IValue& value : values) {
    ForEachTensorIn(value, [&](const at::Tensor& tensor) {
      if (!gpu && tensor.is_cuda() && HoldsData(StorageWithin(*tensor.unsafeGetTensorImpl()))) {
        gpu = tensor.device();
      }
    });
  }
  return gpu;
}

std::optional<c10::StreamId> CurrentStreamOf(std::optional<c10::Device> gpu) {
  if (!gpu) return std::nullopt;
  return CurrentStreamOn(*gpu).id();
}

}  // namespace

struct OperatorNotes::Thread {
  struct Entry {
    Scope scope;
    const SourceLocation* location = nullptr;
    bool is_operator = false;
    bool is_graph = false;
    bool is_in_graph = false;  // It is a compiled graph's call, or inside one.
    bool may_be_function = false;
  };
  struct Usage {
    std::int64_t process_cpu_ns = 0;
    std::int64_t sleeps = 0;
    std::uint64_t last_op = 0;
  };

  // Returns the thread's CPU time. Reading that clock costs a system call, so for 50 us after a
  // reading the thread is assumed to have kept running.
  std::int64_t CpuNs(std::int64_t now_ns) {
    constexpr std::int64_t kJustAfterNs = 50'000;
    if (now_ns - read_ns < kJustAfterNs) return read_cpu_ns + (now_ns - read_ns);
    read_cpu_ns = ThreadCpuNs();
    read_ns = now_ns;
    return read_cpu_ns;
  }

  // Returns how much of `away_ns`, time off the CPU that has just ended, was a wait for a core.
  std::int64_t TakeCoreWait(std::int64_t away_ns) {
    if (away_ns < kWorthAskingNs) return 0;
    const std::int64_t before = std::exchange(core_wait_ns, CoreTimes::Now().waiting_ns);
    return std::clamp<std::int64_t>(core_wait_ns - before, 0, away_ns);
  }

  // Call as a gap begins. An earlier wait for a core must not be taken out of its sleep.
  void DropCoreWait(std::int64_t all_away_ns) {
    if (all_away_ns - dropped_away_ns < kWorthAskingNs) return;
    dropped_away_ns = all_away_ns;
    core_wait_ns = CoreTimes::Now().waiting_ns;
  }

  static constexpr std::int64_t kWorthAskingNs = 100'000;

  std::int64_t recording = 0;  // The `created_ns_` of the recording that this state belongs to.
  std::int64_t read_ns = 0;    // When CpuNs last read the CPU clock.
  std::int64_t read_cpu_ns = 0;
  std::int64_t core_wait_ns = CoreTimes::Now().waiting_ns;  // When it was last asked for.
  std::int64_t dropped_away_ns = 0;       // The clock less the thread's CPU time, at the last drop.
  std::int64_t core_wait_in_gaps_ns = 0;  // It is a part of `overhead_ns`.
  std::vector<Entry> open;
  std::optional<c10::Device> gpu;  // The last GPU that the thread used.
  int operators = 0;  // Counts ATen and c10d operators in `open`. Their time is never a gap.
  std::int64_t overhead_ns = 0;
  std::int64_t idle_ns = 0;    // Time off the CPU, outside operators.
  std::int64_t paused_ns = 0;  // When the recorder last took over from the job.
  std::int64_t paused_cpu_ns = 0;
  std::int64_t resumed_ns = 0;  // When the job last resumed outside operators.
  std::int64_t resumed_cpu_ns = -1;
  std::optional<Usage> in_function;  // Set if it resumed in what may be a custom autograd function.
  std::int64_t collection_cpu_ns = 0;  // When the last garbage collection began.
  std::int64_t left_out_ns = 0;        // When the current LeaveOut span began; 0 outside one.
  std::int64_t left_out_cpu_ns = 0;
};

struct OperatorNotes::Open : at::ObserverContext {
  std::int64_t began_ns = 0;
  std::int64_t overhead_ns = 0;
  std::int64_t host_ns = 0;
  std::int64_t idle_ns = 0;
  const Thread* thread = nullptr;
  const SourceLocation* location = nullptr;
  std::optional<c10::StreamId> stream;
  StorageNotes::Numbers storages;
  std::optional<StorageWatch::Role> role;
  std::size_t mark = 0;
  std::optional<std::int64_t> process_cpu_ns;  // At the start. Only for a library's operator.
};

OperatorNotes::OperatorNotes(NotesWriter& writer, JobHost& host, StorageNumbers& numbers,
                             HiddenNumbers* hidden)
    : writer_(writer),
      host_(host),
      storages_(writer, numbers),
      hidden_(hidden),
      created_ns_(NowNs()) {}

void OperatorNotes::Start(std::span<const c10::TensorImpl* const> older, bool is_distributed,
                          bool has_values) {
  if (has_values) watch_.emplace(writer_);
  for (const c10::TensorImpl* tensor : older) {
    const std::int64_t number = storages_.NoteTensor(*tensor, 0, /*is_older=*/true);
    // A collective from before the recording may still be writing the tensor.
    if (watch_ && !is_distributed) watch_->Add(*tensor, number);
  }
  host_.HasImportedSinceLastAsked();         // So that earlier imports do not hide the first gap.
  OwnThread() = {.recording = created_ns_};  // Nor does a wait for a core while setting up count.
  core_times_ = CoreTimes::Now();
  began_ns_ = NowNs();
}

OperatorNotes::Thread& OperatorNotes::OwnThread() {
  static thread_local Thread thread;
  if (thread.recording != created_ns_) thread = {.recording = created_ns_};
  return thread;
}

void OperatorNotes::Pause(bool ends) {
  Thread& thread = OwnThread();
  thread.paused_ns = NowNs();
  if (thread.operators <= (ends ? 1 : 0)) thread.paused_cpu_ns = thread.CpuNs(thread.paused_ns);
}

void OperatorNotes::AddOverhead(Thread& thread, std::int64_t ns) {
  thread.overhead_ns += ns;
  overhead_ns_ += ns;
}

void OperatorNotes::Resume(Thread& thread, bool is_outside_operators) {
  if (is_outside_operators) {
    thread.in_function.reset();
    if (thread.operators == 0 && !thread.open.empty() && thread.open.back().may_be_function) {
      thread.in_function = {NowNs(CLOCK_PROCESS_CPUTIME_ID), Sleeps(), last_op_};
    }
    const std::int64_t before_ns = NowNs();
    thread.DropCoreWait(before_ns - thread.CpuNs(before_ns));
    thread.resumed_cpu_ns = thread.CpuNs(NowNs());
  }
  const std::int64_t now = NowNs();
  if (is_outside_operators) thread.resumed_ns = now;
  AddOverhead(thread, now - std::exchange(thread.paused_ns, now));
}

// Writes a record for the gap that just ended. Gaps are CPU time, so neither waiting nor a busy
// machine creates one. Time spent importing modules or freeing large storages does not count.
void OperatorNotes::NoteGap(Thread& thread, const CodePosition& next, std::uint64_t previous_op) {
  constexpr std::int64_t kShortestNs = 100'000;
  constexpr std::int64_t kBytesUnmappedPerNs = 4;
  const std::int64_t freeing_ns = storages_.TakeLargeFrees() / kBytesUnmappedPerNs;
  if (thread.resumed_cpu_ns < 0) return;
  std::int64_t gap_ns = thread.paused_cpu_ns - thread.resumed_cpu_ns - freeing_ns;
  std::int64_t away_ns = thread.paused_ns - thread.resumed_ns - gap_ns - freeing_ns;
  // A wait for a core is the machine's doing, so the job's pace must not include it.
  const std::int64_t core_wait_ns = thread.TakeCoreWait(away_ns);
  AddOverhead(thread, core_wait_ns);
  thread.core_wait_in_gaps_ns += core_wait_ns;
  away_ns -= core_wait_ns;
  thread.idle_ns += away_ns;
  // Detect a custom autograd function that slept while other threads, using no operator, worked.
  const bool is_handed_off = thread.in_function && away_ns > std::max(gap_ns, 10 * kShortestNs) &&
                             thread.in_function->last_op == previous_op &&
                             Sleeps() > thread.in_function->sleeps;
  if (is_handed_off) {
    gap_ns = std::min(away_ns + gap_ns,
                      NowNs(CLOCK_PROCESS_CPUTIME_ID) - thread.in_function->process_cpu_ns);
  }
  if (gap_ns < kShortestNs) return;
  if (host_.HasImportedSinceLastAsked()) {
    AddOverhead(thread, gap_ns);
    return;
  }
  writer_.Add(fmt::format(R"({{"gap_ns":{},"in":{}{}{}}})", gap_ns,
                          thread.open.empty() ? 0 : thread.open.back().scope.op,
                          writer_.PlaceMember(next.enclosing),
                          is_handed_off ? R"(,"other_threads":true)" : ""));
}

// Returns the location of a backward node's forward operator. A write into a view creates extra
// autograd nodes with the following sequence numbers, so fall back to the nearest lower number.
const SourceLocation* OperatorNotes::ForwardOf(const at::RecordFunction& call) {
  const std::scoped_lock lock(lock_);
  const auto after = forwards_.upper_bound({call.forwardThreadId(), call.seqNr()});
  if (after == forwards_.begin()) return nullptr;
  const auto& [key, location] = *std::prev(after);
  return key.first == call.forwardThreadId() ? location : nullptr;
}

// Empty for a node that the watch ignores. Call it before the node is added to `thread`.
std::optional<StorageWatch::Role> OperatorNotes::RoleOf(const at::RecordFunction& call,
                                                        const Thread& thread) {
  using enum StorageWatch::Role;
  const Node named{.name = call.name()};
  if (!watch_) return std::nullopt;
  if (IsC10dOperator(named) || IsParamComms(named)) return kCollective;
  if (thread.operators > 0) return kInner;
  // A compiled graph writes unseen, but only to the tensors that its two labels show.
  const bool is_in_graph = !thread.open.empty() && thread.open.back().is_graph;
  if (IsAten(named.name) || IsGraphCall(named) || (is_in_graph && IsResultsLabel(named))) {
    return kOperator;
  }
  if (IsOptimizerStep(named)) return kWideScope;
  if (call.scope() > at::RecordScope::BACKWARD_FUNCTION || IsAutogradsOwn(named) ||
      IsLabelOperator(named.name) || IsCompiledCode(named) ||
      (!call.operator_name() && call.num_inputs() == 0)) {
    return std::nullopt;
  }
  // Looking at all storages is slow, so only a function's first call gets that.
  const std::scoped_lock lock(lock_);
  return !call.operator_name() && functions_.emplace(named.name).second ? kWideScope : kScope;
}

std::unique_ptr<at::ObserverContext> OperatorNotes::Begin(const at::RecordFunction& call) {
  Thread& thread = OwnThread();
  // Gloo begins a call's range later, on a worker, with the handle that it took at the call.
  std::uint64_t previous_op = last_op_;
  while (previous_op < call.handle() &&
         !last_op_.compare_exchange_weak(previous_op, call.handle())) {
  }
  const Node named{.name = call.name()};
  if (call.isAsync() || IsBackendRange(named)) {  // It ends on another thread.
    if (watch_ && IsBackendRange(named)) watch_->Share(InputsOfCall(call));
    auto range = IsBackendRange(named) ? std::make_unique<Open>() : nullptr;
    if (range) range->host_ns = HostNs(thread.paused_ns);
    Resume(thread, false);
    return range;
  }
  if (IsPythonKernel(named) && !has_python_kernels_.exchange(true)) {
    writer_.Add(R"({"python_kernels":true})");
  }
  auto open = std::make_unique<Open>();
  Thread::Entry entry = thread.open.empty() ? Thread::Entry() : thread.open.back();
  entry.scope.op = call.handle();
  entry.is_operator = IsAten(named.name) || IsC10dOperator(named);
  // Compiled code and extensions allocate with no operator, so what they pass on is new too.
  const bool may_take_older = !entry.is_in_graph && !IsResultsLabel(named);
  entry.is_graph = IsGraphCall(named);
  entry.is_in_graph = entry.is_in_graph || entry.is_graph;
  entry.may_be_function =
      call.scope() <= at::RecordScope::BACKWARD_FUNCTION && !IsAutogradsOwn(named);
  const bool is_backward = call.forwardThreadId() != 0;
  if (is_backward) entry.scope.forward = ForwardOf(call);
  const bool is_outermost = thread.operators == 0;
  if (is_outermost) {
    const CodePosition position = host_.Locate(entry.scope.forward);
    if (position.location != nullptr) open->location = entry.location = position.location;
    NoteGap(thread, position, previous_op);
  }
  if (call.seqNr() >= 0 && !is_backward) {
    const std::scoped_lock lock(lock_);
    forwards_[{call.threadId(), call.seqNr()}] = entry.location;
  }
  const c10::ArrayRef<const c10::IValue> inputs = InputsOfCall(call);
  const std::optional<c10::Device> gpu = GpuAmong(inputs);
  if (gpu) thread.gpu = gpu;
  // NCCL's record_param_comms node for a wait has no tensor, so use the thread's last GPU.
  open->stream = CurrentStreamOf(IsParamComms(named) ? thread.gpu : gpu);
  open->storages = storages_.NoteTensors(inputs, call.handle(), is_outermost && may_take_older);
  open->role = RoleOf(call, thread);
  if (watch_ && open->role) {
    open->mark = watch_->Begin(*open->role, call.handle(), inputs, open->storages);
  }
  if (const std::string record = InputsRecord(call, hidden_, host_); !record.empty()) {
    writer_.Add(record);
  }
  if (digests_) {
    digests_->Note(call, entry.location, is_outermost && entry.scope.forward == nullptr);
    const bool is_read = is_outermost && GivesPythonANumber(named.name);
    if (is_read || IsC10dOperator(named)) host_.KeepStack(call.handle(), is_read);
  }
  thread.open.push_back(entry);
  if (entry.is_operator) ++thread.operators;
  if (is_outermost && !entry.is_operator && call.operator_name()) {
    open->process_cpu_ns = NowNs(CLOCK_PROCESS_CPUTIME_ID);
  }
  Resume(thread, is_outermost);
  open->thread = &thread;
  open->began_ns = thread.paused_ns;
  open->overhead_ns = thread.overhead_ns;
  open->host_ns = HostNs(thread.paused_ns);
  open->idle_ns = thread.idle_ns;
  return open;
}

void OperatorNotes::End(const at::RecordFunction& call, const at::ObserverContext& context) {
  Thread& thread = OwnThread();
  const auto& open = dynamic_cast<const Open&>(context);
  if (open.thread == nullptr) {  // A range such as gloo:all_reduce.
    writer_.Add(fmt::format(R"({{"call_ended_ns":{},"began_ns":{}}})", HostNs(thread.paused_ns),
                            open.host_ns));
    return;
  }
  // Labels may end in any order, and on any thread.
  const auto entry = std::ranges::find(thread.open, call.handle(),
                                       [](const Thread::Entry& each) { return each.scope.op; });
  if (open.thread != &thread || entry == thread.open.end()) return;
  if (thread.operators == 0) NoteGap(thread, {}, last_op_);
  const std::int64_t overhead_ns = thread.overhead_ns - open.overhead_ns;
  std::int64_t duration_ns = thread.paused_ns - open.began_ns - overhead_ns;
  if (entry->is_operator && --thread.operators == 0) {
    // The overhead is wall time, so after a stall it can exceed the CPU time. Then don't subtract.
    const std::int64_t cpu_ns = thread.paused_cpu_ns - thread.resumed_cpu_ns;
    duration_ns = std::min(duration_ns, overhead_ns < cpu_ns ? cpu_ns - overhead_ns : cpu_ns);
    storages_.TakeLargeFrees();
  }
  // Cap a custom operator's duration by CPU time, to leave out stalls. Use the whole process's CPU
  // time, because the operator may compute on other threads.
  if (open.process_cpu_ns) {
    duration_ns = std::min(duration_ns, NowNs(CLOCK_PROCESS_CPUTIME_ID) - *open.process_cpu_ns);
  }
  thread.open.erase(entry);
  if (digests_ && thread.operators == 0) digests_->NoteRead(call);
  const auto results = storages_.NoteTensors(call.outputs(), call.handle(), /*is_older=*/false);
  if (watch_ && open.role) {
    watch_->End(*open.role, call.handle(), open.mark, call.outputs(), results);
  }
  const auto stream = open.stream ? open.stream : CurrentStreamOf(GpuAmong(call.outputs()));
  writer_.Add(fmt::format(
      R"({{"op":{},"at_ns":{},"ns":{},"takes":[{}],"gives":[{}]{}{},"host_ns":[{},{},{},{}]}})",
      call.handle(), open.began_ns - began_ns_, std::max<std::int64_t>(duration_ns, 0),
      fmt::join(open.storages, ","), fmt::join(results, ","), writer_.PlaceMember(open.location),
      stream ? fmt::format(R"(,"stream":{})", *stream) : "", open.host_ns, HostNs(thread.paused_ns),
      open.idle_ns, thread.idle_ns));
  Resume(thread, thread.operators == 0);
}

void OperatorNotes::NoteCollection(bool starts) {
  Thread& thread = OwnThread();
  if (thread.left_out_ns > 0) return;
  if (starts) {
    thread.collection_cpu_ns = ThreadCpuNs();
  } else if (thread.resumed_cpu_ns >= 0 && thread.collection_cpu_ns > 0) {
    thread.resumed_cpu_ns += ThreadCpuNs() - thread.collection_cpu_ns;
  }
}

void OperatorNotes::LeaveOut(bool starts, std::int64_t earlier_ns) {
  Thread& thread = OwnThread();
  const std::int64_t now = NowNs();
  if (!starts && thread.left_out_ns > 0) {
    AddOverhead(thread, now - thread.left_out_ns);
    thread.resumed_ns += now - thread.left_out_ns;
    if (thread.resumed_cpu_ns >= 0) {
      thread.resumed_cpu_ns += thread.CpuNs(now) - thread.left_out_cpu_ns;
    }
  }
  thread.left_out_ns = starts ? now - earlier_ns : 0;
  thread.left_out_cpu_ns = thread.CpuNs(now) - earlier_ns;
}

OperatorNotes::Scope OperatorNotes::CurrentScope() {
  const Thread& thread = OwnThread();
  return thread.open.empty() ? Scope() : thread.open.back().scope;
}

std::int64_t OperatorNotes::HostNs() const { return HostNs(NowNs()); }

void OperatorNotes::Finish() {
  finished_ns_ = ElapsedNs();
  if (watch_) watch_->Finish();
}

void OperatorNotes::NoteEdge() { writer_.Add(fmt::format(R"({{"edge_ns":{}}})", HostNs())); }

void OperatorNotes::NotePosition(const SourceLocation* location) {
  writer_.Add(fmt::format(R"({{"position_ns":{}{}}})", HostNs(), writer_.PlaceMember(location)));
}

// Run-queue time is left out because gaps are measured in CPU time. Otherwise a busy machine would
// make the gaps look like a smaller share of the total.
std::int64_t OperatorNotes::ElapsedNs() {
  if (finished_ns_) return *finished_ns_;
  const auto queued_ns = static_cast<double>(CoreTimes::Now().waiting_ns - core_times_.waiting_ns);
  const std::int64_t all_ns = std::max<std::int64_t>(NowNs() - began_ns_, 1);
  const double share = std::max(1 - (queued_ns / static_cast<double>(all_ns)), 0.0);
  const std::int64_t own_ns = OwnThread().overhead_ns - OwnThread().core_wait_in_gaps_ns;
  return static_cast<std::int64_t>(static_cast<double>(all_ns - own_ns) * share);
}

}  // namespace et
