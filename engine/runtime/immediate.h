#pragma once

#include "engine/runtime/runtime.h"

namespace tally {

/// Runs each node as it is recorded, through the kernels that a Program would use, and keeps every
/// result on the host. For debugging and small jobs: a fault surfaces at the line that caused it.
class Immediate {
 public:
  explicit Immediate(Runtime& runtime);
  Immediate(const Immediate&) = delete;
  Immediate& operator=(const Immediate&) = delete;
  ~Immediate() = default;

  Graph& graph() { return graph_; }
  Tensor tensor(HostTensor values);
  const HostTensor& value(const Tensor& x) const { return values_.at(x.id()); }

 private:
  void run(const Node& node);

  Runtime& runtime_;
  Graph graph_;
  std::map<int, HostTensor> values_;
};

}  // namespace tally
