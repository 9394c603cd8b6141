#include "engine/runtime/jury.h"

#include <algorithm>

namespace tally {
namespace {

RegisterArbiter::Values (*evaluate_exactly)(const Node&, const RegisterArbiter::Values&) = nullptr;

}  // namespace

RegisterArbiter::RegisterArbiter(Values (*evaluate)(const Node&, const Values&)) {
  evaluate_exactly = evaluate;
}

const Variant& plainest_variant(const Node& node, const KernelContext& context) {
  const std::vector<const Variant*> variants = variants_for(node, context);
  const auto found =
      std::ranges::find_if(variants, [](const Variant* one) { return one->rank != kLastResort; });
  return found != variants.end() ? **found : *variants.at(0);
}

Jury::Jury(const Node& node, const KernelContext& context, bool thorough)
    : node_(node), context_(context), thorough_(thorough), trial_(node, context) {}

Jury::Outputs Jury::run(const Launch& launch) {
  return thorough_ ? trial_.run(launch) : trial_.spot_check(launch);
}

const Jury::Outputs& Jury::testimony_of(const Variant& witness) {
  const auto [known, is_new] = testimonies_.try_emplace(&witness);
  try {
    if (is_new) known->second = run(witness.prepare(node_, context_));
  } catch (const Error&) {
    // Its own turn reports why.
    known->second.clear();
  }
  return known->second;
}

void Jury::require_right(const Variant& variant, int configuration, const Launch& launch) {
  std::vector<const Variant*> variants = variants_for(node_, context_);
  std::erase_if(variants, [&](const Variant* other) {
    return other->rank == kLastResort && other != &variant && !thorough_;
  });
  const bool is_alone = variants.size() == 1;
  const Variant& witness = *variants[variants[0] == &variant && !is_alone ? 1 : 0];
  const bool may_testify = configuration == 0 && (&variant == variants[0] || testimonies_.contains(&variant));
  const Outputs fresh = may_testify && !testimony_of(variant).empty() ? Outputs() : run(launch);
  const Outputs& actual = fresh.empty() ? testimony_of(variant) : fresh;

  const double tolerance = error_tolerance(node_, context_.precision);
  const auto within_both_roundings = [&](const HostTensor& one, const HostTensor& other) {
    return relative_error(one, other) <= 2 * tolerance;
  };
  if (!(is_alone && thorough_) && std::ranges::equal(actual, testimony_of(witness), within_both_roundings))
    return;

  if (exact_.empty()) {
    RegisterArbiter::Values inputs;
    for (const HostTensor& input : trial_.inputs()) inputs.push_back(input.values());
    exact_ = evaluate_exactly(node_, inputs);
  }
  const Outputs whole = trial_.run(launch);
  for (size_t output = 0; output < whole.size(); ++output) {
    const double error = relative_error(whole[output].values(), exact_[output]);
    require(error <= tolerance, "output {} is off by {:.2g}, where {:.2g} is allowed", output, error,
            tolerance);
  }
}

}  // namespace tally
