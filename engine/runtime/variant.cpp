#include "engine/runtime/variant.h"

#include <algorithm>

namespace tally {
namespace {

std::deque<Variant>& registry() {
  static std::deque<Variant> variants;
  return variants;
}

}  // namespace

RegisterVariant::RegisterVariant(Variant variant, const char* source_hash) {
  variant.source_hash = source_hash;
  registry().push_back(std::move(variant));
}

const std::deque<Variant>& all_variants() { return registry(); }

std::vector<const Variant*> variants_for(const Node& node, const KernelContext& context) {
  std::vector<const Variant*> found;
  for (const Variant& variant : registry()) {
    if (variant.op == node.op && variant.backend == context.device.info().backend &&
        (variant.supports == nullptr || variant.supports(node, context))) {
      found.push_back(&variant);
    }
  }
  std::ranges::sort(found, {}, [](const Variant* variant) { return std::tie(variant->rank, variant->name); });
  return found;
}

}  // namespace tally
