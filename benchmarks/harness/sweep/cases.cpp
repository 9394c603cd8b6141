#include "benchmarks/harness/sweep/cases.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "engine/core/random.h"
#include "models/workload.h"

namespace tally {
namespace {

constexpr size_t kMostCases = 100'000;

std::optional<std::string> value_of(const SweepCase& one, const std::string& option) {
  const auto found = std::ranges::find(one.options, option, &NamedTexts::value_type::first);
  return found != one.options.end() ? std::optional(found->second) : std::nullopt;
}

const Model& model_of(const SweepCase& one) { return find_model(value_of(one, "--model").value()); }

bool has_setting(const SweepCase& one, const std::string& name) {
  return std::ranges::contains(model_of(one).settings.all(), name, &Setting::name);
}

template <class Add>
void multiply(std::vector<SweepCase>& cases, const std::vector<std::string>& values, Add add) {
  require<UsageError>(cases.size() * values.size() <= kMostCases, "a sweep may have at most {} cases",
                      kMostCases);
  std::vector<SweepCase> more;
  for (const SweepCase& one : cases) {
    for (const std::string& value : values) add(more.emplace_back(one), value);
  }
  cases = std::move(more);
}

void share_batch_out(SweepCase& one, const SweepAxes& axes) {
  const int64_t ranks = std::stoll(value_of(one, "--ranks").value_or("1"));
  const std::string given = value_of(one, "--batch-size")
                                .value_or(std::to_string(axes.on_gpu ? model_of(one).gpu_batch_size
                                                                     : model_of(one).cpu_batch_size));
  const int64_t whole = given == "max" ? 1 : std::stoll(given);
  require<UsageError>(whole % ranks == 0 || axes.only_where_it_divides,
                      "strong scaling cannot divide {}'s batch of {} among {} ranks", model_of(one).name,
                      given, ranks);
  if (ranks == 1 || whole % ranks != 0) return;
  std::erase_if(one.options, [](const auto& option) { return option.first == "--batch-size"; });
  one.options.emplace_back("--batch-size", std::to_string(whole / ranks));
}

}  // namespace

std::vector<std::string> SweepCase::words(std::vector<std::string> shared) const {
  if (task != "benchmark") shared.insert(shared.begin(), task);
  for (const auto& [option, value] : options) shared.push_back(fmt::format("{}={}", option, value));
  for (const std::string& setting : settings) shared.push_back("--set=" + setting);
  return shared;
}

std::string SweepCase::name(const std::vector<std::string>& shared) const {
  constexpr size_t kLongest = 120;
  std::string text = value_of(*this, "--model").value() + (task == "benchmark" ? "" : '_' + task);
  for (const auto& [option, value] : options) {
    if (option != "--model") text += fmt::format("_{}-{}", option.substr(2), value);
  }
  text += label;
  std::ranges::replace_if(
      text, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_' && letter != '.'; },
      '-');
  return fmt::format("{}_{:08x}", text.substr(0, kLongest),
                     stable_hash(fmt::to_string(fmt::join(words(shared), "\n"))) >> 32U);
}

std::vector<SweepCase> product_of(const std::string& task, const SweepAxes& axes) {
  std::vector<SweepCase> cases{{task}};
  for (const auto& [option, values] : axes.options) {
    multiply(cases, values,
             [&](SweepCase& one, const std::string& value) { one.options.emplace_back(option, value); });
  }
  require<UsageError>(value_of(cases[0], "--model").has_value(),
                      "name models, as in --model resnet50,seq2seq, or a --suite");
  for (const auto& [key, values] : axes.settings) {
    // The first model then says what it has instead.
    if (std::ranges::none_of(cases, [&](const SweepCase& one) { return has_setting(one, key); }))
      model_of(cases[0]).settings.text(key);
    multiply(cases, values, [&](SweepCase& one, const std::string& value) {
      if (!has_setting(one, key)) return;
      one.settings.push_back(fmt::format("{}={}", key, value));
      if (values.size() > 1) one.label += '_' + one.settings.back();
    });
  }
  std::vector<std::string> scalings{"weak", "strong"};
  std::erase_if(scalings,
                [&](const std::string& scaling) { return !(scaling == "weak" ? axes.weak : axes.strong); });
  multiply(cases, scalings, [&](SweepCase& one, const std::string& scaling) {
    if (scaling == "strong") share_batch_out(one, axes);
  });

  std::set<std::set<std::string>> seen;
  std::erase_if(cases, [&](const SweepCase& one) {
    const std::vector<std::string> words = one.words({});
    return !seen.emplace(words.begin(), words.end()).second;
  });
  return cases;
}

}  // namespace tally
