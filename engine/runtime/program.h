#pragma once

#include "engine/core/host_tensor.h"
#include "engine/runtime/arena.h"
#include "engine/runtime/profile.h"
#include "engine/runtime/segments.h"

namespace tally {

class Runtime;

/// A run that may still be under way. Its outputs can be read until the Runtime starts the run after next.
class Run {
 public:
  /// Both wait for the run to end.
  HostTensor read(const std::string& name) const;
  double scalar(const std::string& name) const;

 private:
  friend class Program;
  Run(const Plan& plan, Arena::Slot& slot, int64_t number) : plan_(&plan), slot_(&slot), number_(number) {}
  std::pair<const std::byte*, const TensorType&> staged(const std::string& name) const;

  const Plan* plan_;
  Arena::Slot* slot_;
  int64_t number_;
};

/// Operations in the model's textbook form, and as they are executed.
struct Flops {
  double model = 0, executed = 0;

  Flops operator+(const Flops& other) const { return {model + other.model, executed + other.executed}; }
  Flops operator*(double times) const { return {model * times, executed * times}; }
};

/// A planned graph, replayed as a flat list of launches. Runtime::compile makes them.
class Program {
 public:
  Program(Runtime& runtime, Plan plan, double model_flops);

  const Plan& plan() const { return plan_; }
  /// Until kernels are chosen, the executed count assumes the plainest.
  Flops flops() const { return flops_; }

  /// Of a launch, once they are chosen.
  const Kernel& kernel(size_t launch) const { return *kernels_.at(launch); }

  /// Tunes. Doing so for all Programs before any is prepared keeps trials from adding to their memory.
  void choose_kernels();
  /// Chooses kernels, allocates and captures. The first run does this if nobody has.
  void prepare();

  /// Starts a run and returns without waiting for it. Entries that are not inputs are ignored.
  Run run(const HostTensors& inputs = {});

 private:
  std::byte* address(const Location& location);
  std::vector<BoundLaunch> bind();
  void stage_inputs(const HostTensors& inputs, std::byte* staging) const;
  void require_guards_intact();

  Runtime& runtime_;
  Plan plan_;
  Flops flops_;
  std::vector<const Node*> nodes_;
  std::vector<const Kernel*> kernels_;
  std::deque<Kernel> collectives_;
  std::optional<Segments> segments_;
  int arena_generation_ = -1;
};

}  // namespace tally
