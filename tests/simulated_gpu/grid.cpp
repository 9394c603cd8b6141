// Each thread is a fiber that runs until it has to wait for others. A warp goes as far as it can before the
// next one starts, and blocks and threads are taken now from the first and now from the last, so that a
// kernel which counts on their order often fails.

#include "tests/simulated_gpu/grid.h"

#include <ucontext.h>

#include <algorithm>
#include <list>
#include <random>
#include <ranges>
#include <span>

#include "engine/core/error.h"
#include "engine/runtime/trial.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace simulated {
namespace {

constexpr size_t kWarp = 32;

/// For the compiler's own setjmp, which unlike swapcontext makes no system call. Its callers are
/// `noipa`, so that nothing is assumed to survive them.
using Context = std::array<void*, 5>;

[[gnu::noipa, noreturn]] void jump(Context& to) { __builtin_longjmp(to.data(), 1); }
[[gnu::noipa]] void switch_context(Context& from, Context& to) {
  if (__builtin_setjmp(from.data()) == 0) jump(to);
}

struct Fiber {
  std::array<std::byte, 64 << 10> stack;
  Context context;
};

enum class State : uint8_t { ready, at_warp, at_block, asleep, done };

struct Thread {
  State state = State::ready;
  std::unique_ptr<Fiber> fiber;
  /// What it waits with, and what it is given.
  unsigned mask = 0, source_lane = 0;
  uint64_t bits = 0;
  int line = 0;
  Exchange received{};
};

struct Block {
  unsigned index;
  bool backwards;
  std::vector<Thread> threads;
  std::vector<uint4> shared;
  bool has_waited = false;
  int votes = 0;
};

struct {
  Call call;
  void** arguments = nullptr;
  Block* block = nullptr;
  Thread* thread = nullptr;
  const char* fault = nullptr;
  bool progressed = false;
  Context scheduler{};
  std::vector<std::unique_ptr<Fiber>> idle_fibers;
} now;

void pause_as(State state) {
  now.thread->state = state;
  switch_context(now.thread->fiber->context, now.scheduler);
}

[[noreturn]] void run_threads_for_ever() {
  while (true) {
    now.call.enter(now.call.kernel, now.arguments);
    pause_as(State::done);
  }
}

[[gnu::noipa]] void start_fiber(Thread& thread) {
  thread.fiber = std::make_unique_for_overwrite<Fiber>();
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = thread.fiber->stack.data(), .ss_size = thread.fiber->stack.size()};
  start.uc_link = nullptr;
  makecontext(&start, run_threads_for_ever, 0);
  if (__builtin_setjmp(now.scheduler.data()) == 0) setcontext(&start);
}

void resume(Thread& thread) {
  now.thread = &thread;
  threadIdx.x = &thread - now.block->threads.data();
  if (thread.fiber == nullptr && !now.idle_fibers.empty()) {
    thread.fiber = std::move(now.idle_fibers.back());
    now.idle_fibers.pop_back();
  }
  if (thread.fiber == nullptr) {
    start_fiber(thread);
  } else {
    switch_context(now.scheduler, thread.fiber->context);
  }
  if (now.fault != nullptr)
    tally::fail("thread {} of block {}: {}", threadIdx.x, blockIdx.x, std::exchange(now.fault, nullptr));
  if (thread.state == State::done) now.idle_fibers.push_back(std::move(thread.fiber));
}

/// Frees the lanes that wait with this mask, if none that it names is still on its way.
bool exchange_within(std::span<Thread> warp, unsigned mask) {
  unsigned present = 0;
  unsigned ballot = 0;
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    if ((mask >> lane & 1U) == 0 || warp[lane].state == State::done) continue;
    if (warp[lane].state != State::at_warp || warp[lane].mask != mask) return false;
    present |= 1U << lane;
    if (warp[lane].bits != 0) ballot |= 1U << lane;
  }
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    if ((present >> lane & 1U) == 0) continue;
    const unsigned source = warp[lane].source_lane;
    warp[lane].received = {(present >> source & 1U) != 0 ? warp[source].bits : ~uint64_t{0}, ballot};
    warp[lane].state = State::ready;
  }
  return true;
}

/// Says whether any thread did more than go back to sleep.
bool run_warp(std::span<Thread> warp, bool backwards) {
  bool moved = false;
  for (bool freed = true; freed;) {
    for (size_t turn = 0; turn < warp.size(); ++turn) {
      Thread& thread = warp[backwards ? warp.size() - 1 - turn : turn];
      if (thread.state != State::ready && thread.state != State::asleep) continue;
      const bool slept = thread.state == State::asleep;
      resume(thread);
      moved = moved || !slept || thread.state != State::asleep;
    }
    freed = false;
    for (const Thread& thread : warp) {
      if (thread.state == State::at_warp && exchange_within(warp, thread.mask)) freed = true;
    }
  }
  return moved;
}

/// Frees the block's threads if all that are left have reached its barrier.
bool pass_barrier(Block& block) {
  auto left = block.threads | std::views::filter([](const Thread& one) { return one.state != State::done; });
  if (left.empty() ||
      std::ranges::any_of(left, [](const Thread& one) { return one.state != State::at_block; }))
    return false;
  block.votes = 0;
  for (Thread& thread : left) {
    tally::require(thread.line == left.front().line, "block {} waits at two barriers, on lines {} and {}",
                   block.index, thread.line, left.front().line);
    block.votes += static_cast<int>(thread.bits);
    thread.state = State::ready;
  }
  return true;
}

bool run_block(Block& block) {
  now.block = &block;
  blockIdx.x = block.index;
  const size_t warps = (block.threads.size() + kWarp - 1) / kWarp;
  bool moved = false;
  do {
    for (size_t turn = 0; turn < warps; ++turn) {
      const std::span rest =
          std::span(block.threads).subspan((block.backwards ? warps - 1 - turn : turn) * kWarp);
      if (run_warp(rest.first(std::min(kWarp, rest.size())), block.backwards)) moved = true;
    }
  } while (pass_barrier(block));
  return moved;
}

/// Poison after the block's own shared memory shows a write past its end.
constexpr size_t kSharedGuard = 1024;

bool has_ended(const Block& block, size_t shared_bytes) {
  if (std::ranges::any_of(block.threads, [](const Thread& one) { return one.state != State::done; }))
    return false;
  tally::require(block.has_waited, "block {} never called wait_for_previous_kernel", block.index);
  const auto guard = std::as_bytes(std::span(block.shared)).subspan(shared_bytes);
  tally::require(std::ranges::count(guard, std::byte{tally::kPoison}) == std::ssize(guard),
                 "block {} wrote past its shared memory", block.index);
  return true;
}

}  // namespace

void* dynamic_shared_memory() { return now.block->shared.data(); }
void note_wait() { now.block->has_waited = true; }
void note_progress() { now.progressed = true; }
void sleep() { pause_as(State::asleep); }

int meet_block(bool vote, int line) {
  now.thread->bits = vote ? 1 : 0;
  now.thread->line = line;
  pause_as(State::at_block);
  return now.block->votes;
}

Exchange meet_warp(unsigned mask, uint64_t bits, unsigned source_lane) {
  if ((mask >> threadIdx.x % kWarp & 1U) == 0) fault("a warp's mask leaves out the lane that uses it");
  now.thread->mask = mask;
  now.thread->bits = bits;
  now.thread->source_lane = source_lane;
  pause_as(State::at_warp);
  return now.thread->received;
}

void fault(const char* reason) {
  now.fault = reason;
  jump(now.scheduler);
}

void run_grid(const Call& call, const tally::cuda::LaunchShape& shape, void** arguments) {
  now.call = call;
  now.arguments = arguments;
  gridDim = {static_cast<unsigned>(shape.blocks), 1, 1};
  blockDim = {static_cast<unsigned>(shape.threads), 1, 1};
  const std::vector poisoned((shape.shared_bytes + kSharedGuard) / sizeof(uint4), uint4{~0U, ~0U, ~0U, ~0U});

  static std::mt19937 coin;
  const bool backwards = coin() % 2 == 1;

  // A further block starts only when those before it have ended or wait for something.
  std::list<Block> resident;
  for (unsigned started = 0; started < gridDim.x || !resident.empty();) {
    bool moved = false;
    if (started < gridDim.x && std::ssize(resident) < kMultiprocessors) {
      const unsigned index = backwards ? gridDim.x - ++started : started++;
      resident.push_back({index, coin() % 2 == 1, std::vector<Thread>(shape.threads), poisoned});
    }
    for (Block& block : resident) moved = run_block(block) || moved;
    resident.remove_if([&](const Block& block) { return has_ended(block, shape.shared_bytes); });
    if (!std::exchange(now.progressed, false) && !moved)
      tally::fail("block {} would wait for ever", resident.front().index);
  }
}

}  // namespace simulated
