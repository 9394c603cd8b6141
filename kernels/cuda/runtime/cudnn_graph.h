#pragma once

#include <bitset>
#include <optional>
#include <span>

#include "kernels/cuda/runtime/cudnn.h"

// cuDNN's graph API: operations are described, its heuristics offer engines for them, and one is planned.

namespace tally::cuda {

/// One of the API's objects. It keeps alive those that it refers to, and copies of it are the same object.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  /// The values must be of the C type that `type` stands for.
  template <class Value>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const std::vector<Value>& values) {
    return set_bytes(name, type, std::ssize(values), static_cast<const void*>(values.data()));
  }
  template <class Value>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Value value) {
    return set_bytes(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts);
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    return set(name, std::vector{part});
  }

  Descriptor finalize();
  /// False if cuDNN does not support what was described.
  bool try_finalize();

  /// Gives how many values the attribute has, and stores as many as fit.
  template <class Value>
  int64_t get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
              std::span<Value> values) const {
    int64_t count = 0;
    check(TALLY_NVIDIA(cudnn, cudnnBackendGetAttribute)(handle(), name, type, std::ssize(values), &count,
                                                        static_cast<void*>(values.data())));
    return count;
  }
  /// An attribute that is up to `most` objects of one type.
  std::vector<Descriptor> parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                int64_t most) const;

  cudnnBackendDescriptor_t handle() const { return state_->handle.get(); }

 private:
  struct State {
    std::vector<std::shared_ptr<State>> needed;
    std::shared_ptr<void> handle;
  };

  Descriptor& set_bytes(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                        const void* values);

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// Whom the engines are for: a GPU's handle or, where there is no GPU, cuDNN's JSON description of one.
struct EngineTarget {
  cudnnHandle_t handle = nullptr;
  std::string description;
};

/// Indexed by cudnnBackendNumericalNote_t, with room for those of later versions.
using NumericalNotes = std::bitset<64>;

struct EngineSearch {
  NumericalNotes required, refused;
  int64_t workspace_bytes;
  int most;
};

struct EnginePlan {
  Descriptor plan;
  NumericalNotes notes;

  /// Each address is that of the tensor whose id stands at the same place.
  void launch(Gpu& gpu, const std::vector<int64_t>& ids, const std::vector<void*>& addresses,
              void* workspace) const;
};

/// The plans that suit the search, in the order in which cuDNN expects them to be fast.
std::vector<EnginePlan> find_plans(const std::vector<Descriptor>& operations, const EngineTarget& target,
                                   const EngineSearch& search);

}  // namespace tally::cuda
