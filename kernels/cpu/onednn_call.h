#pragma once

#include <omp.h>

#include <map>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>

#include "engine/graph/graph.h"
#include "engine/runtime/variant.h"

// What the variants that call oneDNN share.

namespace tally::cpu::onednn {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

inline const dnnl::engine& engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

inline Layout layout_of(const dnnl::memory::dims& extents, DType dtype, Tag tag) {
  return {extents, dtype == DType::bf16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32, tag};
}

/// Sums in a fixed order, with scratch memory from the plan.
inline dnnl::primitive_attr planned_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_deterministic(true);
  return attributes;
}

/// Its reference kernels are a thousand times slower, and would make tuning take minutes.
inline bool is_usable(const dnnl::primitive_desc& description) {
  return description && !std::string_view(description.impl_info_str()).starts_with("ref");
}

/// What `Make(node)` gave for such a node and thread count. Planning asks about each of a model's equal
/// nodes.
template <auto Make>
const auto& remembered(const Node& node, const KernelContext& context) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, int>, decltype(Make(node))> results;
  const std::scoped_lock lock(mutex);
  const int threads = context.device.info().threads;
  const auto [entry, is_new] = results.try_emplace({node.signature(), threads});
  omp_set_num_threads(threads);
  if (is_new) entry->second = Make(node);
  return entry->second;
}

/// A primitive, with arguments that a launch only has to point at its operands.
class Call {
 public:
  /// By role. Empty layouts stand for arguments that this primitive lacks.
  Call(dnnl::primitive primitive, const std::vector<std::pair<int, Layout>>& layouts)
      : primitive_(std::move(primitive)), stream_(engine()), threads_(omp_get_max_threads()) {
    for (const auto& [role, layout] : layouts) {
      memories_.emplace_back();
      if (layout.get_size() == 0) continue;
      memories_.back() = {layout, engine(), DNNL_MEMORY_NONE};
      arguments_.push_back({role, memories_.back().get()});
    }
  }

  /// An address for each layout.
  void run(std::initializer_list<void*> addresses) const {
    for (auto memory = memories_.begin(); void* address : addresses) {
      if (*memory) memory->set_data_handle(address);
      ++memory;
    }
    omp_set_num_threads(threads_);
    const dnnl_status_t status = dnnl_primitive_execute(
        primitive_.get(), stream_.get(), static_cast<int>(arguments_.size()), arguments_.data());
    require(status == dnnl_success, "oneDNN failed with status {}", static_cast<int>(status));
  }

 private:
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  int threads_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

}  // namespace tally::cpu::onednn
