#include "benchmarks/harness/compare/kernel_race.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "benchmarks/harness/nodes.h"
#include "benchmarks/harness/text.h"
#include "engine/runtime/trial.h"

namespace tally {

std::vector<KernelRace> race_pinned_kernel(const Session& session) {
  constexpr int kTurns = 2;
  const RuntimeOptions& options = session.runtime().options();
  const auto& [op, name] = *options.tuning.pinned.begin();
  Tuner& with = session.runtime().tuner();
  Tuner without(session.device(), options.precision, {.excluded = {{op, name}}});
  const KernelContext context{session.device(), options.precision};

  std::vector<KernelRace> races;
  for (const auto& [node, launches] : distinct_nodes(session)) {
    if (node->op->name == op && with.kernel_for(*node).variant->name == name)
      races.push_back({node, launches, "", HUGE_VAL, HUGE_VAL});
  }
  require<UsageError>(!races.empty(), "{} has no {} that '{}' supports; try another model",
                      session.model().name, op, name);
  for (KernelRace& race : races) {
    require<UsageError>(variants_for(*race.node, context).size() > 1,
                        "'{}' is the only kernel for {}, so it has no rival; copy its file and rename the "
                        "copy's variant, or compare two builds",
                        name, op);
    const Kernel& rival = without.kernel_for(*race.node);
    race.rival = rival.variant->name;
    Trial trial(*race.node, context);
    for (int turn = 0; turn < kTurns; ++turn) {
      race.rival_seconds = std::min(race.rival_seconds, trial.time(rival.launch, HUGE_VAL));
      race.seconds = std::min(race.seconds, trial.time(with.kernel_for(*race.node).launch, HUGE_VAL));
    }
  }
  std::ranges::stable_sort(races, std::greater{},
                           [](const KernelRace& race) { return race.launches * race.rival_seconds; });
  return races;
}

std::string format_races(const std::vector<KernelRace>& races, const std::string& name) {
  constexpr size_t kShown = 8, kShapeWidth = 56;
  Table rows{{"shape", "calls", "old", "", name, "speed"}};
  const auto add = [&](const std::string& shape, const KernelRace& race) {
    rows.push_back({shape, std::to_string(race.launches), race.rival, format_seconds(race.rival_seconds),
                    format_seconds(race.seconds), fmt::format("{:.2f}x", race.rival_seconds / race.seconds)});
  };
  for (const KernelRace& race : races | std::views::take(kShown)) {
    const std::string signature = race.node->signature();
    const size_t inputs = signature.rfind("}(") + 2;
    add(abbreviate(signature.substr(inputs, signature.rfind(")->") - inputs), kShapeWidth), race);
  }
  KernelRace step{};
  for (const KernelRace& race : races) {
    step = {nullptr, step.launches + race.launches, "", step.seconds + race.launches * race.seconds,
            step.rival_seconds + race.launches * race.rival_seconds};
  }
  add("all calls", step);
  return format_table(rows, "<><>>>");
}

}  // namespace tally
