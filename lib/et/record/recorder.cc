#include "et/record/recorder.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <fmt/format.h>
#include <pthread.h>
#include <torch/csrc/autograd/graph_task.h>
#include <unistd.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "et/base/text.h"
#include "et/ops/collective_info.h"
#include "et/record/call_notes.h"
#include "et/record/captured_notes.h"
#include "et/record/operator_notes.h"
#include "et/record/trace_writer.h"

namespace et {
namespace {

struct OpenNotes {
  OpenNotes(const RecorderOptions& options, JobHost& host)
      : output(options.trace.empty()
                   ? RankOutput()
                   : RankOutput(options.trace, options.restores_earlier, options.follows_step)),
        writer(output, options.header, options.keeps_latest),
        calls(writer, host,
              {.is_dry_run = options.is_dry_run,
               .adds_to_totals = !options.trace.empty(),
               .begins_at_totals = options.keeps_latest && !options.follows_step}) {}

  RankOutput output;
  NotesWriter writer;
  CallNotes calls;
};

// A recording has its own ids, until a CUDA graph is captured. From then on all share them.
struct Identities {
  TraceIds trace;
  StorageNumbers storages;
};

struct Recording {
  Recording(std::shared_ptr<OpenNotes> open, std::shared_ptr<Identities> identities,
            const RecorderOptions& options, JobHost& job)
      : notes(std::move(open)),
        ids(std::move(identities)),
        host(job),
        is_dry_run(options.is_dry_run) {
    if (options.notes_only_calls) return;
    HiddenNumbers* const filter = options.saves_integers ? nullptr : &hidden;
    operators.emplace(writer, host, ids->storages, filter);
    trace.emplace(notes->output, ids->trace, filter, options.anonymizes, options.zips);
  }

  OperatorNotes::Scope scope() {
    return operators ? operators->CurrentScope() : OperatorNotes::Scope();
  }
  StorageWatch* watch() { return operators ? operators->watch() : nullptr; }
  std::uint64_t last_op() const { return operators ? operators->last_op() : 0; }

  std::shared_ptr<OpenNotes> notes;
  std::shared_ptr<Identities> ids;
  JobHost& host;
  bool is_dry_run;
  NotesWriter& writer = notes->writer;
  CallNotes& calls = notes->calls;
  HiddenNumbers hidden;
  std::optional<OperatorNotes> operators;
  std::optional<TraceWriter> trace;
  std::optional<at::CallbackHandle> callback;
  std::set<std::shared_ptr<const CapturedGraph>> launched;
};

// The active recording. Callbacks hold a shared_ptr, as a recording may end while another thread is
// in one. A forked child reads only `is_on`, because it may have inherited a held lock.
struct Current {
  std::atomic<bool> is_on = false;
  std::atomic<std::shared_ptr<Recording>> recording;
  std::shared_ptr<OpenNotes> paused;
  std::shared_ptr<Identities> shared_ids;
  SweptStorages swept;
};

thread_local bool has_begun_recording = false;

Current& TheCurrent() {
  static auto* const current = new Current;  // Threads outlive static destructors.
  return *current;
}

std::shared_ptr<Recording> CurrentRecording() {
  return TheCurrent().is_on ? TheCurrent().recording.load() : nullptr;
}

template <typename Action>
void Attempt(Recording& recording, const Action& action) {
  try {
    action();
  } catch (const std::exception& error) {
    recording.writer.Fail(fmt::format("the recorder failed: {}", FirstLine(error.what())));
  }
}

void StopTrace(Recording& recording) {
  if (!recording.callback) return;
  at::removeCallback(*recording.callback);
  recording.callback.reset();
  // This waits for the GPU. If the rank hangs here and is killed, its trace must not look whole.
  Attempt(recording, [&] { recording.operators->Finish(); });
  recording.trace->Finish();
}

std::shared_ptr<Recording> TakeRecording() {
  std::shared_ptr<Recording> recording = CurrentRecording();
  if (recording == nullptr) return nullptr;
  TheCurrent().is_on = false;
  TheCurrent().recording.store({});
  StopTrace(*recording);
  return recording;
}

template <typename Action>
void WithRecording(const Action& action) {
  const std::shared_ptr<Recording> recording = CurrentRecording();
  if (recording == nullptr || !recording->writer.is_open()) return;
  Attempt(*recording, [&] { action(*recording); });
}

template <typename Action>
void WithOperators(const Action& action) {
  WithRecording([&](Recording& recording) {
    if (recording.operators) action(*recording.operators);
  });
}

struct OpenCall : at::ObserverContext {
  std::weak_ptr<Recording> recording;  // A label may outlive its recording and end in a later one.
  TraceWriter::OpenNode node;
  std::unique_ptr<at::ObserverContext> notes;
};

// Records the start or the end of a node. The trace is still written after the notes have failed.
template <typename ToTrace, typename ToNotes>
void Record(Recording& recording, bool ends, const ToTrace& to_trace, const ToNotes& to_notes) {
  if (!recording.notes->output.is_open() || !recording.trace) return;
  Attempt(recording, [&] {
    recording.operators->Pause(ends);
    if (!to_trace(*recording.trace)) {
      recording.writer.Fail("a trace cannot describe the job's sparse CSR or nested tensors");
    }
    if (recording.writer.is_open()) to_notes(*recording.operators);
  });
}

std::unique_ptr<at::ObserverContext> BeginCall(const at::RecordFunction& call) {
  const std::shared_ptr<Recording> recording = CurrentRecording();
  if (recording == nullptr) return nullptr;
  auto open = std::make_unique<OpenCall>();
  Record(
      *recording, /*ends=*/false,
      [&](TraceWriter& trace) {
        const bool is_described = trace.Begin(call, open->node);
        open->recording = recording;
        return is_described;
      },
      [&](OperatorNotes& notes) { open->notes = notes.Begin(call); });
  return open;
}

void EndCall(const at::RecordFunction& call, at::ObserverContext* context) {
  const auto* const open = dynamic_cast<const OpenCall*>(context);
  const std::shared_ptr<Recording> recording = CurrentRecording();
  if (open == nullptr || recording == nullptr || open->recording.lock() != recording) return;
  Record(
      *recording, /*ends=*/true, [&](TraceWriter& trace) { return trace.End(call, open->node); },
      [&](OperatorNotes& notes) {
        if (open->notes != nullptr) notes.End(call, *open->notes);
      });
}

void NoteAndCall(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  std::optional<CallNotes::Issued> call;
  WithRecording([&](Recording& recording) {
    // A dry run's notes are simulated as one order of calls.
    if (recording.is_dry_run && recorder::IsBackgroundThread()) return;
    call = recording.calls.Begin(schema, torch::jit::last(*stack, schema.arguments().size()),
                                 recording.scope());
    if (call && recording.watch() != nullptr) {
      recording.watch()->BeginCall(call->call, torch::jit::last(*stack, schema.arguments().size()));
    }
  });
  op.redispatchBoxed(
      keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect),
      stack);
  if (!call) return;
  WithRecording([&](Recording& recording) {
    recording.calls.End(*call, torch::jit::last(*stack, schema.returns().size()));
    // On a GPU, whatever follows a blocking call on its stream runs after it.
    if (call->blocks && call->gpu && recording.watch() != nullptr) {
      recording.watch()->EndCall(call->call, recording.last_op());
    }
  });
}

// Records c10d calls from a BackendSelect kernel, so other operators pay nothing. Every call passes
// that key once, below any mode or subclass, and c10d has no kernel of its own there. The kernels
// are never unregistered, because that would race with their callers.
void InterceptCalls() {
  static auto* const registrations = new std::vector<c10::RegistrationHandleRAII>;
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const CollectiveKind kind : AllCollectiveKinds()) {
    for (const C10dOperator& form : Describe(kind).operators) {
      const c10::OperatorName name(std::string(form.name), "");
      if (!dispatcher.findSchema(name)) continue;
      registrations->push_back(
          dispatcher.registerImpl(name, c10::DispatchKey::BackendSelect,
                                  c10::KernelFunction::makeFromBoxedFunction<NoteAndCall>(),
                                  std::nullopt, nullptr, "et_replay"));
    }
  }
  pthread_atfork(nullptr, nullptr, [] { TheCurrent().is_on = false; });
}

std::vector<const c10::TensorImpl*> TensorsAt(const std::vector<std::uintptr_t>& addresses) {
  std::vector<const c10::TensorImpl*> tensors;
  tensors.reserve(addresses.size());
  for (const std::uintptr_t address : addresses) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    tensors.push_back(reinterpret_cast<const c10::TensorImpl*>(address));
  }
  return tensors;
}

}  // namespace

struct CapturedGraph {
  std::shared_ptr<const TraceWriter> nodes;
  CapturedNotes notes;
};

namespace recorder {

Status Open(const RecorderOptions& options, JobHost& host) {
  has_begun_recording = true;
  static std::once_flag once;
  std::call_once(once, InterceptCalls);
  std::shared_ptr<OpenNotes> notes =
      options.trace.empty() ? nullptr : std::exchange(TheCurrent().paused, nullptr);
  if (notes == nullptr) {
    notes = std::make_shared<OpenNotes>(options, host);
  } else if (!options.header.empty()) {
    notes->writer.AddNow(options.header);
  }
  std::shared_ptr<Identities>& shared_ids = TheCurrent().shared_ids;
  const auto ids = shared_ids != nullptr ? shared_ids : std::make_shared<Identities>();
  if (options.trace.empty()) shared_ids = ids;
  const auto recording = std::make_shared<Recording>(notes, ids, options, host);
  if (!recording->writer.is_open()) return MachineError(recording->writer.fault());
  TheCurrent().recording = recording;
  TheCurrent().is_on = true;
  return Ok();
}

void Observe(const std::vector<std::uintptr_t>& tensors, const std::string& groups,
             bool has_values) {
  const std::shared_ptr<Recording> current = CurrentRecording();
  if (current == nullptr || !current->trace) return;
  if (!groups.empty()) current->trace->AddGroupTable(groups);
  WithRecording([&](Recording& recording) {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    recording.writer.AddNow(fmt::format(R"({{"observing_ms":{}}})",
                                        std::chrono::ceil<std::chrono::milliseconds>(now).count()));
    recording.operators->Start(TensorsAt(tensors), /*is_distributed=*/!groups.empty(), has_values);
  });
  current->callback = at::addGlobalCallback(at::RecordFunctionCallback(BeginCall, EndCall)
                                                .needsInputs(true)
                                                .needsOutputs(true)
                                                .needsIds(true));
}

void StopObserving() {
  if (const std::shared_ptr<Recording> recording = CurrentRecording()) StopTrace(*recording);
}

void FollowReplicas() {
  WithOperators([](OperatorNotes& notes) { notes.FollowReplicas(); });
}

std::pair<std::vector<ValueDigests::Entry>, std::vector<ValueDigests::Reuse>> TakeDigests() {
  decltype(TakeDigests()) entries;
  WithOperators([&](OperatorNotes& notes) {
    if (notes.digests() != nullptr) entries = notes.digests()->Take();
  });
  return entries;
}

std::optional<ValueHash> HashParameter(std::uintptr_t tensor) {
  return ValueDigests::OfParameter(TensorAt(tensor));
}

std::int64_t StorageOf(std::uintptr_t tensor) {
  std::int64_t number = -1;
  WithOperators([&](OperatorNotes& notes) {
    number = notes.storages().NoteTensor(*TensorsAt({tensor}).front(), 0, /*is_older=*/true);
  });
  return number;
}

std::int64_t SweepStorages() {
  TheCurrent().swept = {};
  WithOperators([](OperatorNotes& notes) { TheCurrent().swept = notes.storages().Sweep(); });
  return TheCurrent().swept.surplus;
}

StorageSizes KeptStorages() { return TheCurrent().swept.StillKept(); }

StorageSizes DescribeStorages(const std::vector<std::uintptr_t>& tensors) {
  return TheCurrent().swept.Describe(TensorsAt(tensors));
}

std::string Close(bool has_whole_step, bool pauses) {
  const std::shared_ptr<Recording> recording = TakeRecording();
  if (recording == nullptr) return "";
  std::optional<OperatorNotes>& operators = recording->operators;
  recording->writer.AddNow(fmt::format(R"({{"end":{},"ns":{},"core_wait_share":{:.3f}}})",
                                       has_whole_step, operators ? operators->ElapsedNs() : 0,
                                       operators ? operators->CoreWaitShare() : 0));
  if (pauses) {
    TheCurrent().paused = recording->notes;
  } else {
    recording->notes->output.Seal();
    recording->notes->output.Close();
  }
  return recording->writer.fault();
}

void EndCheckedStep(std::int64_t step, bool is_last) {
  WithRecording([&](Recording& recording) { recording.calls.EndCheckedStep(step, is_last); });
}

std::shared_ptr<const CapturedGraph> EndCapture(std::int64_t stream) {
  const std::shared_ptr<Recording> recording = TakeRecording();
  if (recording == nullptr || !recording->operators || !recording->trace ||
      !recording->writer.is_open()) {
    return nullptr;
  }
  CapturedNotes notes{.kept_storages = recording->operators->storages().KeepNumbers(),
                      .stream = stream};
  recording->writer.AddNow(R"({"end":true})");
  notes.text = recording->notes->output.TakeNotes();
  notes.places = recording->writer.places();
  return std::make_shared<CapturedGraph>(
      std::shared_ptr<const TraceWriter>(recording, &*recording->trace), std::move(notes));
}

void NoteLaunch(const std::shared_ptr<const CapturedGraph>& graph, std::int64_t stream) {
  WithRecording([&](Recording& recording) {
    if (!recording.trace || !recording.operators) {
      return RepeatCalls(graph->notes, recording.writer, recording.calls);
    }
    const GraphLaunchNote launch{recording.trace->Repeat(*graph->nodes), recording.scope().op,
                                 stream, recording.operators->HostNs(),
                                 recording.launched.insert(graph).second};
    RepeatNotes(graph->notes, launch, recording.writer, recording.calls);
    if (!launch.ops.empty()) recording.operators->set_last_op(launch.ops.rbegin()->second);
  });
}

void Pause() {
  if (const std::shared_ptr<Recording> recording = TakeRecording()) {
    TheCurrent().paused = recording->notes;
  }
}

void Discard() {
  if (const std::shared_ptr<Recording> recording = TakeRecording()) {
    recording->notes->output.GiveUp("");
  }
}

void Fail(const std::string& why) {
  WithRecording([&](Recording& recording) { recording.writer.Fail(why); });
}

std::string Fault() {
  const std::shared_ptr<Recording> recording = CurrentRecording();
  return recording != nullptr ? recording->writer.fault() : "";
}

const std::type_info& WorkType() { return typeid(c10d::Work); }

void BeginWait(void* work) {
  WithRecording([&](Recording& recording) {
    recording.calls.BeginWait(work, recording.last_op(), recording.scope().forward);
  });
}

void EndWait(void* work, bool has_failed) {
  WithRecording([&](Recording& recording) {
    const auto call = recording.calls.EndWait(work, recording.last_op(), has_failed);
    if (call && recording.watch() != nullptr) {
      recording.watch()->EndCall(*call, recording.last_op());
    }
  });
}

void Release(void* work) {
  WithRecording([&](Recording& recording) { recording.calls.Release(work, recording.last_op()); });
}

void NoteEvent(bool waits, std::int64_t event, std::optional<std::int64_t> stream) {
  WithRecording([&](Recording& recording) {
    recording.writer.Add(fmt::format(R"({{"{}_event":{},"after":{}{}}})", waits ? "wait" : "record",
                                     event, recording.last_op(),
                                     stream ? fmt::format(R"(,"stream":{})", *stream) : ""));
  });
}

void NoteDeviceWait(bool starts) {
  static thread_local std::int64_t began_ns = 0;
  WithRecording([&](Recording& recording) {
    if (!recording.operators) return;
    const std::int64_t now_ns = recording.operators->HostNs();
    if (starts) {
      began_ns = now_ns;
    } else {
      recording.writer.Add(fmt::format(R"({{"synced_ns":{},"began_ns":{}}})", now_ns, began_ns));
    }
  });
}

void NoteStall(const std::string& call) {
  WithRecording([&](Recording& recording) {
    const CodePosition position = recording.host.Locate(recording.scope().forward);
    recording.writer.Add(fmt::format(R"({{"stall":{},"after":{}{}}})", Quoted(call),
                                     recording.last_op(),
                                     recording.writer.PlaceMember(position.location)));
  });
}

void NoteUnknownRead() {
  WithRecording([&](Recording& recording) {
    const CodePosition position = recording.host.Locate(recording.scope().forward);
    recording.writer.Add(fmt::format(R"({{"unknown_read":{}{}}})", recording.last_op(),
                                     recording.writer.PlaceMember(position.location)));
  });
}

void NoteCollection(bool starts) {
  WithOperators([&](OperatorNotes& notes) { notes.NoteCollection(starts); });
}

void NoteEdge() {
  WithOperators([](OperatorNotes& notes) { notes.NoteEdge(); });
}

void LeaveOut(bool starts, std::int64_t earlier_ns) {
  WithOperators([&](OperatorNotes& notes) { notes.LeaveOut(starts, earlier_ns); });
}

bool IsObserved() { return TheCurrent().is_on && at::isRecordFunctionEnabled(); }

bool IsBackgroundThread() {
  return !has_begun_recording && torch::autograd::get_current_graph_task_id() == -1 &&
         gettid() != getpid();
}

std::uint64_t CurrentOp() {
  std::uint64_t op = 0;
  WithRecording([&](Recording& recording) { op = recording.scope().op; });
  return op;
}

const SourceLocation* ForwardLocation() {
  const SourceLocation* location = nullptr;
  WithRecording([&](Recording& recording) { location = recording.scope().forward; });
  return location;
}

void AddRecord(const std::string& record) {
  WithRecording([&](Recording& recording) { recording.writer.Add(record); });
}

void KeepRecord(const std::string& record) {
  WithRecording([&](Recording& recording) { recording.writer.Define(record); });
}

void NoteRaise(const SourceLocation* location) {
  WithRecording([&](Recording& recording) {
    recording.writer.Define(
        fmt::format(R"({{"raised":true{}}})", recording.writer.PlaceMember(location)));
  });
}

void ResetCallTotals() { CallNotes::ResetTotals(); }

std::map<std::string, std::int64_t> CollectiveTotals() { return CallNotes::CollectiveTotals(); }

std::uint64_t LastOp() {
  const std::shared_ptr<Recording> recording = CurrentRecording();
  return recording != nullptr ? recording->last_op() : 0;
}

void NotePosition(const SourceLocation* location) {
  WithOperators([&](OperatorNotes& notes) { notes.NotePosition(location); });
}

std::int64_t Progress() {
  const std::shared_ptr<Recording> recording = CurrentRecording();
  return recording != nullptr ? recording->calls.progress() : 0;
}

void NoteIdle(double seconds, const SourceLocation* location, bool asks_device) {
  WithRecording([&](Recording& recording) {
    std::optional<std::int64_t> call;
    try {
      if (asks_device) call = recording.calls.FindUnfinished();
    } catch (const c10::Error&) {
      call.reset();  // The GPU has failed, which the job will report itself.
    }
    recording.writer.AddNow(fmt::format(R"({{"idle_s":{}{}{}}})", seconds,
                                        recording.writer.PlaceMember(location),
                                        call ? fmt::format(R"(,"unfinished":{})", *call) : ""));
    recording.notes->output.Seal();
  });
}

}  // namespace recorder

}  // namespace et
