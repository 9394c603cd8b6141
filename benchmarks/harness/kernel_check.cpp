#include "benchmarks/harness/kernel_check.h"

#include <algorithm>
#include <limits>

#include "benchmarks/harness/progress.h"
#include "benchmarks/harness/text.h"
#include "kernels/reference/check.h"

namespace tally {
namespace {

constexpr size_t kSignatureWidth = 300;

std::pair<std::string, std::string> name_of(const Variant& variant) {
  return {std::string(variant.op->name), variant.name};
}

/// A node that cannot even be set up fails for each of its variants.
std::vector<reference::CheckResult> check_node(const Node& node, const KernelContext& context) {
  try {
    return reference::check_variants(node, context);
  } catch (const std::exception& error) {
    std::vector<reference::CheckResult> results;
    for (const Variant* variant : variants_for(node, context)) {
      results.push_back({variant, std::numeric_limits<double>::infinity(), 0, error.what()});
    }
    return results;
  }
}

}  // namespace

KernelCheck::KernelCheck(Device& device, const std::string& filter) : device_(device) {
  std::vector<std::string> names;
  for (const Variant& variant : all_variants()) {
    if (variant.backend != device.info().backend) continue;
    names.push_back(fmt::format("{}/{}", variant.op->name, variant.name));
    if (names.back().contains(filter)) rows_.try_emplace(name_of(variant));
  }
  if (rows_.empty()) fail_unknown("kernel", filter, names);
}

void KernelCheck::run(std::span<const Node* const> nodes, Precision precision) {
  const KernelContext context{device_, precision};
  const auto is_wanted = [&](const Variant* variant) { return rows_.contains(name_of(*variant)); };
  precisions_.push_back(precision);
  Progress progress(fmt::format("Checking {}", precision), std::ssize(nodes));
  int64_t done = 0;
  for (const Node* node : nodes) {
    if (progress.due()) progress.show(done, std::string(node->op->name));
    ++done;
    if (std::ranges::none_of(variants_for(*node, context), is_wanted)) continue;
    for (const reference::CheckResult& result : check_node(*node, context)) {
      if (!is_wanted(result.variant)) continue;
      Cell& cell = rows_[name_of(*result.variant)][precision];
      ++cell.checks;
      ++checks_;
      cell.worst = std::max(cell.worst, result.error / result.tolerance);
      if (result.passed()) continue;
      ++cell.failures;
      ++failures_;
      progress.clear();
      fmt::print(stderr, "FAILED {} in {}: {}\n  error {:.3g}, tolerance {:.3g}: {}\n", result.variant->name,
                 precision, abbreviate(node->signature(), kSignatureWidth), result.error, result.tolerance,
                 result.detail);
    }
  }
}

std::string KernelCheck::table() const {
  Table rows{{"op", "variant"}};
  for (const Precision precision : precisions_) {
    rows[0].insert(rows[0].end(), {fmt::format("{} passed", precision), "worst"});
  }
  for (const auto& [name, cells] : rows_) {
    std::vector<std::string>& row = rows.emplace_back(std::vector{name.first, name.second});
    for (const Precision precision : precisions_) {
      const auto found = cells.find(precision);
      if (found == cells.end()) {
        row.insert(row.end(), {"-", "-"});
        continue;
      }
      const Cell& cell = found->second;
      row.push_back(fmt::format("{}{}/{}", cell.failures > 0 ? "FAILED " : "", cell.checks - cell.failures,
                                cell.checks));
      row.push_back(fmt::format("{:.2g}", cell.worst));
    }
  }
  return format_table(rows, "<<" + std::string(2 * precisions_.size(), '>')) +
         "  (worst: the largest error over its tolerance; -: no case reached it)\n";
}

}  // namespace tally
