#pragma once

#include "benchmarks/harness/command_line.h"
#include "benchmarks/harness/configuration.h"

namespace tally {

std::vector<std::string> split_at_commas(const std::string& text);

/// Each throws a UsageError that says what would be right.
int64_t parse_integer(const std::string& text, int64_t least, int64_t most);
double parse_number(const std::string& text);
/// Such as "8GiB", "1.5 GB" or "4096". A bare K, M, G or T is binary.
int64_t parse_size(const std::string& text);

/// The options that fill in a Configuration, for each program and command to choose from.
class ConfigurationOptions {
 public:
  ConfigurationOptions();
  ConfigurationOptions(const ConfigurationOptions&) = delete;
  ConfigurationOptions& operator=(const ConfigurationOptions&) = delete;
  ~ConfigurationOptions() = default;

  /// Those that decide what a step's plan is, then the named ones.
  std::vector<Option> for_planning_and(const std::vector<std::string>& names) const;
  std::vector<Option> only(const std::vector<std::string>& names) const;
  /// Those for planning, and those that choose kernels and weights.
  std::vector<Option> for_running() const;
  std::vector<Option> for_ranks() const;
  std::vector<Option> for_benchmark() const;

  const Configuration& configuration() const { return configuration_; }
  /// The one that was given, else all that the device has.
  std::vector<Precision> precisions(const Device& device) const;

 private:
  Configuration configuration_;
  bool precision_given_ = false;
  std::vector<Option> options_;
};

/// The same options, which also add themselves to `words`, for another process.
std::vector<Option> forwarding(std::vector<Option> options, std::vector<std::string>& words);

}  // namespace tally
