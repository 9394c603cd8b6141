// NCCL on a stream of its own, tied to the device's by events. Its calls lie between captured graphs.
#include "engine/runtime/communicator.h"

#include <nccl.h>

#include <array>
#include <cstring>
#include <map>

#include "kernels/cuda/runtime/cuda_device.h"
#include "kernels/cuda/runtime/libraries.h"

namespace tally::cuda {
namespace {

void check_nccl(ncclResult_t status) {
  if (status == ncclSuccess) return;
  fail("NCCL: {} (NCCL_DEBUG=WARN says more)", TALLY_NVIDIA(nccl, ncclGetErrorString)(status));
}

/// Adds up the time between pairs of points on a stream.
class StreamClock {
 public:
  /// Waits for the pair before, which lies a whole run back.
  void start(cudaStream_t stream) {
    seconds();
    check(cudaEventRecord(start_.get(), stream));
  }
  void stop(cudaStream_t stream) {
    check(cudaEventRecord(stop_.get(), stream));
    uncounted_ = true;
  }
  void make_wait_for_stop(cudaStream_t other) const { check(cudaStreamWaitEvent(other, stop_.get())); }

  double seconds() {
    if (!std::exchange(uncounted_, false)) return seconds_;
    float milliseconds = 0;
    check(cudaEventSynchronize(stop_.get()));
    check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()));
    return seconds_ += milliseconds * 1e-3;
  }

 private:
  OwnedEvent start_ = create_event(cudaEventDefault), stop_ = create_event(cudaEventDefault);
  bool uncounted_ = false;
  double seconds_ = 0;
};

class NcclCommunicator final : public Communicator {
 public:
  explicit NcclCommunicator(Ranks& ranks) {
    ncclUniqueId id{};
    if (ranks.is_first()) check_nccl(TALLY_NVIDIA(nccl, ncclGetUniqueId)(&id));
    std::string bytes(id.internal, sizeof(id.internal));
    ranks.broadcast(bytes, 0);
    std::memcpy(id.internal, bytes.data(), sizeof(id.internal));
    check_nccl(TALLY_NVIDIA(nccl, ncclCommInitRank)(&nccl_, ranks.size, id, ranks.rank));
  }

  // Aborting does not wait for a rank that has gone, and by now nothing else is under way.
  ~NcclCommunicator() override { TALLY_NVIDIA(nccl, ncclCommAbort)(nccl_); }

  std::string library() const override {
    int version = 0;
    check_nccl(TALLY_NVIDIA(nccl, ncclGetVersion)(&version));
    return "NCCL " + dotted_version(version);
  }

  void start(Device& device, int slot, Collective collective) override {
    Slot& own = slots_[slot];
    own.turn = 1 - own.turn;
    check(cudaEventRecord(own.ready.get(), stream_of(device)));
    check(cudaStreamWaitEvent(stream_.get(), own.ready.get()));
    own.busy[own.turn].start(stream_.get());
    const ncclDataType_t type = collective.dtype == DType::bf16 ? ncclBfloat16 : ncclFloat32;
    check_nccl(TALLY_NVIDIA(nccl, ncclGroupStart)());
    for (const auto& [data, count, root] : collective.pieces) {
      check_nccl(
          root == Collective::kSummed
              ? TALLY_NVIDIA(nccl, ncclAllReduce)(data, data, count, type, ncclSum, nccl_, stream_.get())
              : TALLY_NVIDIA(nccl, ncclBroadcast)(data, data, count, type, root, nccl_, stream_.get()));
    }
    check_nccl(TALLY_NVIDIA(nccl, ncclGroupEnd)());
    own.busy[own.turn].stop(stream_.get());
  }

  void finish(Device& device, int slot) override {
    Slot& own = slots_.at(slot);
    cudaStream_t queue = stream_of(device);
    own.exposed[own.turn].start(queue);
    own.busy[own.turn].make_wait_for_stop(queue);
    own.exposed[own.turn].stop(queue);
  }

  Totals totals() override {
    Totals totals;
    for (auto& [number, slot] : slots_) {
      for (StreamClock& clock : slot.busy) totals.seconds += clock.seconds();
      for (StreamClock& clock : slot.exposed) totals.exposed_seconds += clock.seconds();
    }
    return totals;
  }

 private:
  struct Slot {
    OwnedEvent ready = create_event();
    /// Two of each take turns, so that the host can stay a run ahead.
    std::array<StreamClock, 2> busy, exposed;
    int turn = 0;
  };

  static cudaStream_t stream_of(Device& device) {
    return gpu_of({device, Precision::fp32}).queue.for_other_work();
  }

  OwnedStream stream_ = create_stream();
  ncclComm_t nccl_ = nullptr;
  std::map<int, Slot> slots_;
};

const RegisterCommunicator kNccl("cuda", [](Device&, Ranks& ranks) -> std::unique_ptr<Communicator> {
  return std::make_unique<NcclCommunicator>(ranks);
});

}  // namespace
}  // namespace tally::cuda
