#pragma once

// Helpers for backend_contract.h: they run ranks as threads, and turn numbers into tensors.

#include <ATen/EmptyTensor.h>
#include <gtest/gtest.h>
#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

#include "et/backend/comm_backend.h"
#include "et/backend/rendezvous.h"

namespace et {

// Turns off c10d's flight recorder, which crashes when ranks are threads: it is one object for the
// process, and changes a map before taking its lock. c10d reads the variable once, when the first
// group is made, which may be in another test. So the variable is set before main.
inline const bool kFlightRecorderIsOff =
    setenv("TORCH_FR_BUFFER_SIZE", "0", /*replace=*/1) == 0;  // NOLINT(concurrency-mt-unsafe)

// Runs `body` as each rank of a job, on threads that share one store. An exception fails the test.
inline void RunRanksAsThreads(int count, const std::function<void(Rendezvous&)>& body) {
  const auto store = c10::make_intrusive<c10d::HashStore>();
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int rank = 0; rank < count; ++rank) {
    threads.emplace_back([&, rank] {
      SCOPED_TRACE(::testing::Message() << "rank " << rank);
      Rendezvous rendezvous(store, {.rank = rank, .world_size = count, .local_size = count},
                            std::chrono::seconds(20));
      try {
        body(rendezvous);
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what();
      }
    });
  }
}

namespace contract {

using enum CollectiveKind;
using Numbers = std::vector<double>;
using Tensors = std::vector<at::Tensor>;

// Counts up from 1000 * (rank + 1) + 100 * part, so that a wrong value shows where it came from.
inline Numbers Ramp(int rank, int part, std::int64_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), (1000.0 * (rank + 1)) + (100.0 * part));
  return numbers;
}

// The device of the rank that this thread runs.
inline thread_local c10::Device rank_device = c10::kCPU;

// Returns the numbers on `rank_device`. A complex dtype gets imaginary parts too.
inline at::Tensor ToTensor(const Numbers& numbers, at::ScalarType type = at::kFloat) {
  const at::Tensor tensor = at::detail::empty_cpu({std::ssize(numbers)}, at::kDouble);
  std::ranges::copy(numbers, tensor.mutable_data_ptr<double>());
  return (c10::isComplexType(type) ? tensor.mul(c10::complex<double>(1, 2)) : tensor)
      .to(type)
      .to(rank_device);
}

inline at::Tensor Blank(std::int64_t count, at::ScalarType type = at::kFloat) {
  return ToTensor(Numbers(count), type);
}

// Reads bools as bytes, so that a byte other than 0 or 1 shows up.
inline Numbers ToNumbers(const at::Tensor& tensor) {
  at::Tensor flat = tensor.cpu().contiguous().view({tensor.numel()});
  if (flat.is_complex()) flat = flat.to(at::kComplexDouble).view(at::kDouble);
  if (flat.scalar_type() == at::kBool) flat = flat.view(at::kByte);
  flat = flat.to(at::kDouble).contiguous();
  const std::span<const double> numbers(flat.const_data_ptr<double>(), flat.numel());
  return {numbers.begin(), numbers.end()};
}

inline ::testing::AssertionResult Holds(const at::Tensor& tensor, const Numbers& numbers) {
  const Numbers actual = ToNumbers(tensor);
  const Numbers expected = ToNumbers(ToTensor(numbers, tensor.scalar_type()));
  if (actual == expected) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << tensor.scalar_type() << " " << ::testing::PrintToString(actual) << " should be "
         << ::testing::PrintToString(expected);
}

inline IoTensors InPlace(const Tensors& tensors) { return {tensors, tensors}; }

// One rank's handle on one group. Its methods throw on failure.
struct Member {
  // Launches `collective`, after setting its dtypes and element counts from `tensors`.
  std::unique_ptr<Work> Launch(Collective collective, const IoTensors& tensors,
                               Batch batch = Batch::kAlone) const {
    for (const at::Tensor& input : tensors.inputs) collective.in_numel.push_back(input.numel());
    for (const at::Tensor& output : tensors.outputs) {
      collective.out_numel.push_back(output.numel());
    }
    const Tensors& any = tensors.inputs.empty() ? tensors.outputs : tensors.inputs;
    std::vector<DType> dtypes;
    for (const at::Tensor& tensor : any) dtypes.push_back(static_cast<DType>(tensor.scalar_type()));
    collective.SetDTypes(std::move(dtypes));
    PreparedComm call{collective, group, {rank, size}};
    call.reduction = collective.ReductionToRun().value;
    call.batch = batch;
    for (int member = 0; IsAllToAll(collective.kind) && member < size; ++member) {
      call.send_counts.push_back(AllToAllSent(collective, size, member));
      call.receive_counts.push_back(AllToAllReceived(collective, size, member));
    }
    if (const auto misfit = FindMisfit(collective, call.membership)) {
      throw std::logic_error(misfit->message);
    }
    Result<std::unique_ptr<Work>> work = backend->Launch(call, tensors);
    if (!work.ok()) throw std::runtime_error(ToText(collective) + ": " + work.error().message);
    return *std::move(work);
  }

  static void Wait(const std::unique_ptr<Work>& work) {
    if (const Status status = work->Wait(); !status.ok()) {
      throw std::runtime_error(status.error().message);
    }
    if (const Completion completion = work->TakeCompletion()) {
      if (const Result<WorkTime> time = completion(); !time.ok()) {
        throw std::runtime_error(time.error().message);
      }
    }
  }

  void Run(const Collective& collective, const IoTensors& tensors) const {
    Wait(Launch(collective, tensors));
  }

  Tensors ForEach(const std::function<at::Tensor(int)>& make) const {
    Tensors tensors(size);
    for (int member = 0; member < size; ++member) tensors[member] = make(member);
    return tensors;
  }

  Numbers Joined(const std::function<Numbers(int)>& part) const {
    Numbers joined;
    for (int member = 0; member < size; ++member) {
      std::ranges::copy(part(member), std::back_inserter(joined));
    }
    return joined;
  }

  Numbers Reduced(const std::function<Numbers(int)>& operand,
                  const std::function<double(double, double)>& combine = std::plus()) const {
    Numbers total = operand(0);
    for (int member = 1; member < size; ++member) {
      std::ranges::transform(total, operand(member), total.begin(), combine);
    }
    return total;
  }

  Numbers SumOfRamps(int part, std::int64_t count) const {
    return Reduced([&](int member) { return Ramp(member, part, count); });
  }

  int last() const { return size - 1; }
  int next() const { return (rank + 1) % size; }
  int previous() const { return (rank + last()) % size; }

  CommBackend* backend = nullptr;
  Rendezvous* rendezvous = nullptr;
  int rank = 0;  // Within the group.
  int size = 1;
  int group = 0;
};

inline constexpr int kEndsGroup = 2;    // The last rank, then the first.
inline constexpr int kMiddleGroup = 3;  // The middle rank alone.

template <typename Ranks>
void OnEveryRank(const std::function<void(const Member&)>& body) {
  std::vector<Group> groups = {
      {std::vector<int>(Ranks::kCount)}, {}, {{Ranks::kCount - 1}}, {{Ranks::kCount / 2}}};
  std::iota(groups[0].members.begin(), groups[0].members.end(), 0);
  if (Ranks::kCount > 1) groups[kEndsGroup].members.push_back(0);
  RunRanksAsThreads(Ranks::kCount, [&](Rendezvous& rendezvous) {
    if constexpr (requires { Ranks::DeviceOf(0); }) {
      rank_device = Ranks::DeviceOf(rendezvous.identity().rank);
    }
    const std::unique_ptr<CommBackend> backend = Ranks::MakeBackend(rendezvous);
    EXPECT_NE(backend->Name(), "");
    const Status created = backend->CreateGroups(groups);
    ASSERT_TRUE(created.ok()) << created.error();
    body({backend.get(), &rendezvous, rendezvous.identity().rank, Ranks::kCount});
    EXPECT_TRUE(rendezvous.Barrier("finish").ok());
  });
}

}  // namespace contract
}  // namespace et
