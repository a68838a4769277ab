#include "gpu.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

namespace et::standin {
namespace {

const char* Variable(std::string_view name) {
  return std::getenv(("ET_STANDIN_" + std::string(name)).c_str());  // NOLINT(concurrency-mt-unsafe)
}

constexpr double kHourUs = 3600e6;

std::string On(const Stream& stream) { return " s" + std::to_string(stream.id); }

}  // namespace

std::int64_t Setting(std::string_view name, std::int64_t otherwise) {
  const char* const text = Variable(name);
  return text == nullptr ? otherwise : std::stoll(text);
}

int& CurrentDevice() {
  static thread_local int device = 0;
  return device;
}

// Never destroyed, since PyTorch frees memory and events as the process ends.
Gpu& Gpu::Get() {
  static auto* const gpu = new Gpu;
  return *gpu;
}

Gpu::Gpu()
    : kernel_us_(static_cast<double>(Setting("KERNEL_US", 10))),
      total_bytes_(Setting("MEMORY_MIB", 80 << 10) << 20),
      copies_are_real_(Setting("REAL_COPIES", 0) != 0) {}

void Gpu::Log(std::string_view line) {
  const std::scoped_lock lock(mutex_);
  static const char* const folder = Variable("LOG");
  if (folder == nullptr) return;
  if (std::exchange(log_owner_, getpid()) != getpid()) {
    log_ = std::fopen((std::string(folder) + "/" + std::to_string(getpid())).c_str(), "w");
  }
  if (log_ == nullptr) return;
  std::fprintf(log_, "%.*s\n", static_cast<int>(line.size()), line.data());
  std::fflush(log_);  // A rank ends without flushing.
}

double Gpu::RealMicroseconds() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::micro>(now).count();
}

double Gpu::HostMicroseconds() const { return observer_ ? RealMicroseconds() : host_us_; }

void Gpu::Observe(std::function<void(const Activity&)> observer) {
  const std::scoped_lock lock(mutex_);
  observer_ = std::move(observer);
}

// The handles 0, 1 and 2 name the default stream.
Stream& Gpu::Find(void* stream) {
  return reinterpret_cast<std::uintptr_t>(stream) <= 2 ? streams_[0]
                                                       : *static_cast<Stream*>(stream);
}

Stream* Gpu::NewStream(int priority) {
  const std::scoped_lock lock(mutex_);
  OpenContext(CurrentDevice());
  const auto id = static_cast<int>(streams_.size());
  if (priority != 0) Log("priority s" + std::to_string(id) + " " + std::to_string(priority));
  return &(streams_[id] = {id, priority});
}

int Gpu::PriorityOf(void* stream) {
  const std::scoped_lock lock(mutex_);
  return Find(stream).priority;
}

Event* Gpu::NewEvent(bool is_timed) {
  const std::scoped_lock lock(mutex_);
  return new Event{++events_, is_timed};
}

void Gpu::Run(Stream& stream, Activity::Kind kind, std::string_view name, double us) {
  const double start_us = std::max(stream.position.us, HostMicroseconds());
  stream.position.us = start_us + us;
  if (observer_) observer_({kind, std::string(name), stream.id, 0, start_us, start_us + us});
}

void Gpu::Launch(void* stream, std::string_view kernel) {
  const std::scoped_lock lock(mutex_);
  Log("kernel" + On(Find(stream)) + " " + std::string(kernel));
  Run(Find(stream), Activity::Kind::kKernel, kernel, kernel_us_);
}

void Gpu::Copy(void* stream, std::string_view what) {
  const std::scoped_lock lock(mutex_);
  Log("copy" + On(Find(stream)) + " " + std::string(what));
  Run(Find(stream), Activity::Kind::kCopy, what, kernel_us_);
}

void Gpu::Communicate(void* stream, Position& communicator, std::string_view call, bool hangs) {
  const std::scoped_lock lock(mutex_);
  Log("nccl" + On(Find(stream)) + " " + std::string(call));
  Position& position = Find(stream).position;
  position = {std::max(position.us, communicator.us),
              position.hangs || communicator.hangs || hangs};
  Run(Find(stream), Activity::Kind::kKernel,
      "ncclDevKernel_" + std::string(call.substr(0, call.find(' '))),
      hangs ? kHourUs : 5 * kernel_us_);
  communicator = position;
}

void Gpu::Record(Event& event, void* stream) {
  const std::scoped_lock lock(mutex_);
  const Stream& on = Find(stream);
  Log((event.is_timed ? "mark" : "record") + On(on) + " e" + std::to_string(event.id));
  event.position = {std::max(on.position.us, HostMicroseconds()), on.position.hangs};
  if (observer_) observer_({Activity::Kind::kRecord, "", on.id, event.id, event.position.us});
}

void Gpu::Wait(void* stream, const Event& event) {
  const std::scoped_lock lock(mutex_);
  Stream& on = Find(stream);
  Log("wait" + On(on) + " e" + std::to_string(event.id));
  on.position = {std::max(on.position.us, event.position.us),
                 on.position.hangs || event.position.hangs};
  if (observer_) observer_({Activity::Kind::kWait, "", on.id, event.id});
}

void Gpu::Abort() {
  const std::scoped_lock lock(mutex_);
  Log("abort");
  is_aborted_ = true;
  aborted_.notify_all();
}

bool Gpu::HasReached(const Event& event) {
  const std::scoped_lock lock(mutex_);
  return is_aborted_ || !event.position.hangs;
}

bool Gpu::IsIdle(void* stream) {
  const std::scoped_lock lock(mutex_);
  return is_aborted_ || !Find(stream).position.hangs;
}

void Gpu::Block(Position position, std::unique_lock<std::recursive_mutex>& lock) {
  aborted_.wait(lock, [&] { return is_aborted_ || !position.hangs; });
  host_us_ = std::max(host_us_, position.us);
  if (!observer_) return;
  std::this_thread::sleep_for(
      std::chrono::duration<double, std::micro>(position.us - RealMicroseconds()));
}

void Gpu::Synchronize(const Event& event) {
  std::unique_lock lock(mutex_);
  Log("sync e" + std::to_string(event.id));
  Block(event.position, lock);
}

void Gpu::Synchronize(void* stream) {
  std::unique_lock lock(mutex_);
  Log("sync" + On(Find(stream)));
  Block(Find(stream).position, lock);
}

void Gpu::SynchronizeAll() {
  std::unique_lock lock(mutex_);
  OpenContext(CurrentDevice());
  Log("sync all");
  for (const auto& [id, stream] : streams_) Block(stream.position, lock);
}

void Gpu::OpenContext(int device) {
  const std::scoped_lock lock(mutex_);
  if (contexts_.insert(device).second) Log("context " + std::to_string(device));
}

bool Gpu::HasContext(int device) {
  const std::scoped_lock lock(mutex_);
  return contexts_.contains(device);
}

void Gpu::BeginCapture(void* stream) {
  const std::scoped_lock lock(mutex_);
  Log("capture" + On(Find(stream)));
  capturing_ = &Find(stream);
  captured_from_us_ = capturing_->position.us =
      std::max(capturing_->position.us, HostMicroseconds());
}

std::optional<double> Gpu::EndCapture() {
  const std::scoped_lock lock(mutex_);
  Stream& stream = *std::exchange(capturing_, nullptr);
  Log("captured" + On(stream));
  const double us = std::exchange(stream.position.us, captured_from_us_) - captured_from_us_;
  return std::exchange(is_capture_spoiled_, false) ? std::nullopt : std::optional(us);
}

void Gpu::LaunchGraph(void* stream, double us) {
  const std::scoped_lock lock(mutex_);
  Log("graph" + On(Find(stream)));
  Run(Find(stream), Activity::Kind::kKernel, "graph", us);
}

bool Gpu::IsCapturing(void* stream) {
  const std::scoped_lock lock(mutex_);
  OpenContext(CurrentDevice());
  return capturing_ == &Find(stream);
}

bool Gpu::SpoilsCapture(std::optional<void*> awaited) {
  const std::scoped_lock lock(mutex_);
  const bool spoils = capturing_ != nullptr && (!awaited || IsCapturing(*awaited));
  is_capture_spoiled_ = is_capture_spoiled_ || spoils;
  return spoils;
}

void* Gpu::Allocate(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  OpenContext(CurrentDevice());
  if (bytes > FreeBytes()) return nullptr;
  void* const memory = mmap(nullptr, bytes, copies_are_real_ ? PROT_READ | PROT_WRITE : PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  Log("allocate " + std::to_string(bytes));
  used_bytes_ += allocations_[static_cast<char*>(memory)] = bytes;
  return memory;
}

void Gpu::Free(void* memory) {
  const std::scoped_lock lock(mutex_);
  const auto found = allocations_.find(static_cast<char*>(memory));
  if (found == allocations_.end()) return;
  munmap(memory, found->second);
  used_bytes_ -= found->second;
  allocations_.erase(found);
}

bool Gpu::Owns(const void* address) {
  const std::scoped_lock lock(mutex_);
  const auto* const byte = static_cast<const char*>(address);
  const auto after = allocations_.upper_bound(byte);
  return after != allocations_.begin() && byte < std::prev(after)->first + std::prev(after)->second;
}

std::size_t Gpu::FreeBytes() {
  const std::scoped_lock lock(mutex_);
  return total_bytes_ - used_bytes_;
}

}  // namespace et::standin
