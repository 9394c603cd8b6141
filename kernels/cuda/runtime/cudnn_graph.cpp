#include "kernels/cuda/runtime/cudnn_graph.h"

#include <algorithm>

namespace tally::cuda {
namespace {

NumericalNotes notes_of(const Descriptor& configuration) {
  const Descriptor engine =
      configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  // Integers, since a later cuDNN may have notes that this one's enumeration lacks.
  std::vector<int> listed(
      engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::span<int>()));
  if (!listed.empty())
    engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::span(listed));
  NumericalNotes notes;
  for (const int note : listed) notes.set(note);
  return notes;
}

std::vector<Descriptor> ask_heuristics(const Descriptor& graph, const EngineTarget& target,
                                       cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (target.handle == nullptr) {
    const char* json = target.description.c_str();
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
                   Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                       .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                            std::vector(json, json + target.description.size() + 1))
                       .finalize());
  }
  if (!heuristics.try_finalize()) return {};
  const int64_t count =
      heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span<void*>());
  return heuristics.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

std::optional<EnginePlan> plan_for(const Descriptor& configuration, const EngineSearch& search) {
  const NumericalNotes notes = notes_of(configuration);
  if ((notes & search.required) != search.required || (notes & search.refused).any()) return std::nullopt;
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  if (!plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration).try_finalize()) return std::nullopt;
  int64_t bytes = 0;
  plan.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::span(&bytes, 1));
  if (bytes > search.workspace_bytes) return std::nullopt;
  return EnginePlan{plan, notes};
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t created = nullptr;
  check(TALLY_NVIDIA(cudnn, cudnnBackendCreateDescriptor)(type, &created));
  state_->handle.reset(created, TALLY_NVIDIA(cudnn, cudnnBackendDestroyDescriptor));
}

Descriptor& Descriptor::set_bytes(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                                  int64_t count, const void* values) {
  check(TALLY_NVIDIA(cudnn, cudnnBackendSetAttribute)(handle(), name, type, count, values));
  return *this;
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts) {
  std::vector<void*> handles;
  for (const Descriptor& part : parts) {
    handles.push_back(part.handle());
    state_->needed.push_back(part.state_);
  }
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles);
}

Descriptor Descriptor::finalize() {
  check(TALLY_NVIDIA(cudnn, cudnnBackendFinalize)(handle()));
  return *this;
}

bool Descriptor::try_finalize() {
  const cudnnStatus_t status = TALLY_NVIDIA(cudnn, cudnnBackendFinalize)(handle());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED) {
    return false;
  }
  check(status);
  return true;
}

std::vector<Descriptor> Descriptor::parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                          int64_t most) const {
  if (most == 0) return {};
  std::vector<Descriptor> found;
  std::vector<void*> handles;
  while (std::ssize(found) < most) {
    found.emplace_back(type).state_->needed.push_back(state_);
    handles.push_back(found.back().handle());
  }
  const int64_t count = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(handles));
  found.erase(found.begin() + std::min(count, most), found.end());
  return found;
}

void EnginePlan::launch(Gpu& gpu, const std::vector<int64_t>& ids, const std::vector<void*>& addresses,
                        void* workspace) const {
  const Descriptor operands = Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                                  .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
                                  .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
                                  .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
                                  .finalize();
  check(TALLY_NVIDIA(cudnn, cudnnBackendExecute)(cudnn_for_launch(gpu), plan.handle(), operands.handle()));
}

std::vector<EnginePlan> find_plans(const std::vector<Descriptor>& operations, const EngineTarget& target,
                                   const EngineSearch& search) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
  if (target.handle != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  if (!graph.try_finalize()) return {};

  std::vector<EnginePlan> plans;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : ask_heuristics(graph, target, mode)) {
      if (std::optional plan = plan_for(configuration, search)) plans.push_back(std::move(*plan));
      if (std::ssize(plans) == search.most) return plans;
    }
  }
  return plans;
}

}  // namespace tally::cuda
