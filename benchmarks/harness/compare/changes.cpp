#include "benchmarks/harness/compare/changes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "benchmarks/harness/text.h"

namespace tally {
namespace {

template <class Value>
using Both = std::array<Value, 2>;

Both<const Json*> sides_of(const Comparison& comparison) { return {&comparison.a, &comparison.b}; }

struct OpChange {
  std::string op;
  Both<std::set<std::string>> variants;
  /// For as much work as one of A's steps.
  Both<double> seconds{};

  double size() const { return std::abs(seconds[1] - seconds[0]); }
};

double units_a_step(const Json& result) {
  return number_at(result, "/throughput/value").value_or(1) *
         number_at(result, "/step_seconds/mean").value_or(1);
}

/// Ops that run on other variants, or whose time has moved by more than a short profile's noise.
std::vector<OpChange> changed_ops(const Comparison& comparison) {
  constexpr double kOfItself = 0.1, kOfStep = 0.005;
  std::map<std::string, OpChange> by_op;
  double step = 0;
  for (const int side : {0, 1}) {
    const Json& result = *sides_of(comparison)[side];
    const Json kernels = field(result, "/kernels");
    if (!kernels.is_array()) return {};
    for (const Json& kernel : kernels) {
      OpChange& change = by_op.try_emplace(kernel.at("op"), kernel.at("op").get<std::string>()).first->second;
      const double seconds =
          kernel.at("seconds").get<double>() * units_a_step(comparison.a) / units_a_step(result);
      change.variants[side].insert(kernel.at("variant").get<std::string>());
      change.seconds[side] += seconds;
      step += seconds / 2;
    }
  }
  std::vector<OpChange> changes;
  for (const auto& [op, change] : by_op) {
    if (change.variants[0] != change.variants[1] ||
        change.size() > std::max(kOfItself * change.seconds[0], kOfStep * step))
      changes.push_back(change);
  }
  std::ranges::stable_sort(changes, std::greater{}, &OpChange::size);
  return changes;
}

using Changes = std::map<std::string, Both<Json>>;

/// The leaves below `path` that differ, by their names.
Changes changed_fields(const Comparison& comparison, const std::string& path) {
  Changes changes;
  for (const int side : {0, 1}) {
    const Json leaves = field(*sides_of(comparison)[side], path).flatten();
    for (const auto& [name, value] : leaves.items()) changes[name.substr(name.empty() ? 0 : 1)][side] = value;
  }
  std::erase_if(changes, [](const auto& change) { return change.second[0] == change.second[1]; });
  return changes;
}

Changes changed_memory(const Comparison& comparison) {
  Changes changes = changed_fields(comparison, "/memory/at_peak");
  changes.erase("");
  for (const std::string total : {"peak", "reserved"}) {
    for (const auto& [name, values] : changed_fields(comparison, "/memory/" + total + "_bytes"))
      changes["total " + total] = values;
  }
  return changes;
}

Changes changed_settings(const Comparison& comparison) {
  Changes changes = changed_fields(comparison, "/config");
  // By default it follows what is free. An older build lacks some keys.
  changes.erase("memory_limit");
  std::erase_if(changes, [&](const auto& change) {
    const std::string key = change.first.substr(0, change.first.find('/'));
    return !field(comparison.a, "/config").contains(key) || !field(comparison.b, "/config").contains(key);
  });
  for (const std::string key : {"commit", "hardware"}) {
    for (const auto& [name, values] : changed_fields(comparison, "/machine/" + key)) changes[key] = values;
  }
  return changes;
}

Json changes_json(const Changes& changes) {
  Json rows = Json::array();
  for (const auto& [name, values] : changes)
    rows.push_back({{"name", name}, {"a", values[0]}, {"b", values[1]}});
  return rows;
}

template <class Format>
std::string section(const char* title, const Changes& changes, const char* alignment, Format format) {
  Table rows{{"", "A", "B"}};
  for (const auto& [name, values] : changes) {
    rows.push_back(
        {name, values[0].is_null() ? "-" : format(values[0]), values[1].is_null() ? "-" : format(values[1])});
  }
  return changes.empty() ? "" : fmt::format("\n{}\n{}", title, format_table(rows, alignment));
}

std::string kernel_section(const Comparison& comparison) {
  constexpr size_t kShown = 12;
  Table rows{{"op", "A", "", "B", ""}};
  for (const auto& [op, variants, seconds] : changed_ops(comparison)) {
    if (rows.size() > kShown) break;
    std::vector<std::string>& row = rows.emplace_back(1, op);
    for (const int side : {0, 1})
      row.insert(row.end(), {fmt::to_string(fmt::join(variants[side], "+")),
                             variants[side].empty() ? "-" : format_seconds(seconds[side])});
  }
  return rows.size() == 1
             ? ""
             : "\nKernels that changed, for one of A's steps; from a short profile, so with no interval\n" +
                   format_table(rows, "<<><>");
}

}  // namespace

Json comparison_json(const Comparison& comparison) {
  const Ratio& ratio = comparison.ratio;
  Json kernels = Json::array();
  for (const auto& [op, variants, seconds] : changed_ops(comparison)) {
    kernels.push_back({{"op", op},
                       {"a", {{"variants", variants[0]}, {"seconds", seconds[0]}}},
                       {"b", {{"variants", variants[1]}, {"seconds", seconds[1]}}}});
  }
  return {{"format_version", 1},
          {"task", "compare"},
          {"status", "ok"},
          {"verdict", ratio.verdict()},
          {"ratio", ratio.value},
          {"low", or_null(ratio.interval, &Interval::low)},
          {"high", or_null(ratio.interval, &Interval::high)},
          {"rounds", comparison.rounds > 0 ? Json(comparison.rounds) : Json()},
          {"changed",
           {{"settings", changes_json(changed_settings(comparison))},
            {"kernels", kernels},
            {"memory", changes_json(changed_memory(comparison))}}},
          {"a", comparison.a},
          {"b", comparison.b}};
}

std::string format_comparison(const Comparison& comparison) {
  const Ratio& ratio = comparison.ratio;
  std::string text = fmt::format(
      "Verdict      {}: B runs at {:.3f} times A's speed ({})\n", ratio.verdict(), ratio.value,
      ratio.interval ? fmt::format("95%: {:.3f} to {:.3f}", ratio.interval->low, ratio.interval->high)
                     : "no interval");
  text += fmt::format("Throughput   A {}, B {} {}, {}\n",
                      format_number(*number_at(comparison.a, "/throughput/value")),
                      format_number(*number_at(comparison.b, "/throughput/value")),
                      comparison.a.at("throughput").at("unit").get<std::string>(),
                      comparison.rounds > 0 ? fmt::format("in the last of {} rounds", comparison.rounds)
                                            : "as saved: what drifted between the runs is in the ratio");
  for (const int side : {0, 1}) {
    if (field(*sides_of(comparison)[side], "/recomputation").is_null()) continue;
    text += fmt::format(
        "Note         {} recomputes to fit its memory. If the other side left it too little, pass "
        "--one-at-a-time.\n",
        "AB"[side]);
  }
  return text +
         section(
             "Settings that differ", changed_settings(comparison), "<<<",
             [](const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }) +
         kernel_section(comparison) +
         section("Memory that changed", changed_memory(comparison), "<>>",
                 [](const Json& bytes) { return format_bytes(bytes); });
}

}  // namespace tally
