#include "benchmarks/bench_kernels/google_benchmark.h"

#include <benchmark/benchmark.h>

#include <cstdlib>
#include <regex>
#include <sstream>

#include "engine/core/error.h"

namespace tally {
namespace {

using Reporter = std::unique_ptr<benchmark::BenchmarkReporter>;

/// Google Benchmark's counters are numbers, and it prints NaN even in JSON, which has no such value.
class NullForNan final : public benchmark::BenchmarkReporter {
 public:
  explicit NullForNan(Reporter reporter) : reporter_(std::move(reporter)) {}

  bool ReportContext(const Context& context) override {
    reporter_->SetOutputStream(&GetOutputStream());
    reporter_->SetErrorStream(&GetErrorStream());
    return reporter_->ReportContext(context);
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    // With the blank before it, so that columns stay aligned.
    static const std::regex kNan(R"( ?-?\b(nan|NaN)\b%?)");
    std::ostringstream rows;
    reporter_->SetOutputStream(&rows);
    reporter_->ReportRuns(runs);
    reporter_->SetOutputStream(&GetOutputStream());
    GetOutputStream() << std::regex_replace(rows.str(), kNan, "null");
  }

  void Finalize() override { reporter_->Finalize(); }

 private:
  Reporter reporter_;
};

/// As Google Benchmark reads it, which does not tell: the last use, or else the environment's.
std::string flag_value(const std::vector<std::string>& flags, std::string_view start, const char* variable) {
  const char* inherited = std::getenv(variable);
  std::string value = inherited != nullptr ? inherited : "";
  for (const std::string& flag : flags) {
    if (flag.starts_with(start)) value = flag.substr(start.size());
  }
  return value;
}

Reporter file_reporter(const std::string& format) {
  if (format == "console")
    return std::make_unique<benchmark::ConsoleReporter>(benchmark::ConsoleReporter::OO_Tabular);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  if (format == "csv") return Reporter(new benchmark::CSVReporter);
#pragma GCC diagnostic pop
  return std::make_unique<benchmark::JSONReporter>();
}

}  // namespace

void initialize_google_benchmark(std::vector<std::string> flags) {
  // It keeps a pointer to the program's name.
  static std::vector<std::string> kept;
  kept = std::move(flags);
  std::vector<char*> pointers;
  pointers.reserve(kept.size());
  for (std::string& flag : kept) pointers.push_back(flag.data());
  int count = static_cast<int>(pointers.size());
  benchmark::Initialize(&count, pointers.data());
  if (count > 1) fail<UsageError>("Google Benchmark has no option '{}'", pointers[1]);
}

void run_registered_benchmarks(const std::vector<std::string>& flags) {
  NullForNan display{Reporter(benchmark::CreateDefaultDisplayReporter())};
  NullForNan file(file_reporter(flag_value(flags, "--benchmark_out_format=", "BENCHMARK_OUT_FORMAT")));
  const bool has_file = !flag_value(flags, "--benchmark_out=", "BENCHMARK_OUT").empty();
  require<UsageError>(benchmark::RunSpecifiedBenchmarks(&display, has_file ? &file : nullptr) > 0,
                      "no kernel matches --benchmark_filter");
  benchmark::Shutdown();
}

}  // namespace tally
