#include "benchmarks/harness/sweep/sweep.h"

#include <fstream>
#include <future>

#include "benchmarks/harness/folder_lock.h"
#include "benchmarks/harness/output_file.h"
#include "benchmarks/harness/result_json.h"
#include "benchmarks/harness/saved_results.h"
#include "benchmarks/harness/scratch.h"
#include "benchmarks/harness/sweep/side_by_side.h"
#include "benchmarks/harness/sweep/table.h"
#include "benchmarks/harness/text.h"
#include "engine/core/child.h"
#include "engine/core/interrupts.h"
#include "engine/core/process.h"
#include "engine/core/stopwatch.h"

namespace tally {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

/// For a case that left none itself.
Json failed_result(const SweepCase& one, const Words& words, const std::string& message) {
  const ConfigurationOptions options;
  for (const Option& option : options.for_benchmark()) {
    for (const std::string& word : words) {
      if (word.starts_with(option.name + '=') && option.name != "--plugin")
        option.take(word.substr(option.name.size() + 1));
    }
  }
  Result result = describe(options.configuration());
  result.task = one.task;
  result.status = Status::error;
  result.message = message;
  for (const std::string& setting : one.settings)
    result.config.settings.emplace_back(setting.substr(0, setting.find('=')),
                                        setting.substr(setting.find('=') + 1));
  return Json::parse(format_json(result));
}

Json run_case(const SweepCase& one, const std::string& name, const SweepOptions& options) {
  constexpr double kPatience = 0.05, kSavingSeconds = 60;
  const fs::path log = options.out / (name + ".log");
  Words words = one.words(options.shared);
  words.insert(words.begin(), own_program());
  words.insert(words.end(), {"--json", "-"});
  const bool in_pytorch = std::ranges::contains(words, "--framework=pytorch");
  if (one.task == "train")
    words.insert(words.end(), {"--out", options.out / name, in_pytorch ? "--overwrite" : "--resume"});

  const Interrupts interrupts;
  Child process(words, {.output = ChildOptions::Output::to_parent, .log = log, .own_group = true});
  auto output = std::async(std::launch::async, [&] { return process.read_rest(); });
  const Stopwatch running;
  const auto is_late = [&] { return options.time_limit && running.seconds() > *options.time_limit; };
  while (!process.wait_for(kPatience) && !interrupts.arrived() && !is_late()) {
  }
  const bool is_stopped = !process.wait_for(0);
  if (is_stopped) {
    // Training saves first.
    process.send_signal(SIGTERM);
    if (!process.wait_for(kSavingSeconds)) process.send_signal(SIGKILL);
  }
  const Json result = Json::parse(output.get(), nullptr, false);
  require(!is_stopped || !interrupts.arrived(), "interrupted; the same command goes on from here");
  if (is_stopped)
    return failed_result(one, words, fmt::format("it passed the time limit of {} s", *options.time_limit));
  return result.is_object()
             ? result
             : failed_result(one, words, last_message(log).value_or("the process " + process.wait().failure));
}

std::string headline(const Json& result) {
  if (result.at("status") != "ok")
    return fmt::format("{}: {}", result.at("status").get<std::string>(), field(result, "/message").dump());
  if (const auto seconds = number_at(result, "/training/clocks/dawnbench")) {
    return format_seconds(*seconds) +
           (field(result, "/training/reached_target") == false ? ", short of the target" : " in steps");
  }
  if (const auto rate = number_at(result, "/throughput/value"))
    return format_number(*rate) + ' ' + result.at("throughput").at("unit").get<std::string>();
  if (const auto latency = number_at(result, "/inference/latency_seconds/median"))
    return "latency " + format_seconds(*latency);
  return "peak " + format_bytes(std::llround(number_at(result, "/memory/peak_bytes").value_or(0)));
}

/// From the cases that have run, each standing for those of its own task.
class TimeLeft {
 public:
  void expect(const std::string& task) { ++tasks_[task].left; }
  void note(const std::string& task, double seconds) {
    Task& own = tasks_[task];
    own = {own.left - 1, own.done + 1, own.seconds + seconds};
    last_ = seconds;
  }
  std::string text() const {
    double seconds = 0;
    for (const auto& [name, task] : tasks_)
      seconds += task.left * (task.done > 0 ? task.seconds / task.done : last_);
    return fmt::format("{}:{:02} left", std::llround(seconds) / 60, std::llround(seconds) % 60);
  }

 private:
  struct Task {
    int left = 0, done = 0;
    double seconds = 0;
  };
  std::map<std::string, Task> tasks_;
  double last_ = 0;
};

}  // namespace

int run_sweep(const std::vector<SweepCase>& cases, const SweepOptions& options) {
  constexpr double kTableSeconds = 10;
  const fs::path table = options.out / "results.csv";
  require_writable(table);
  std::string header;
  require<UsageError>(!std::getline(std::ifstream(table), header) || header.starts_with("case,task,"),
                      "{} is not a sweep's; choose another --out", table.string());
  const FolderLock lock(options.out, "sweep");

  // The table covers earlier sweeps into the folder too.
  std::map<std::string, Json> results;
  const auto keep = [&](const std::string& name, Json result) {
    for (const char* part : {"memory", "inference_memory"}) {
      if (result[part].is_object()) result[part].erase("timeline");
    }
    result.erase("kernels");
    results[name] = std::move(result);
  };
  for (const fs::path& file : find_results(options.out)) {
    if (fs::equivalent(file.parent_path(), options.out)) keep(file.stem(), read_result(file));
  }
  const auto is_good = [&](const SweepCase& one) {
    return results.at(one.name(options.shared)).at("status") == "ok";
  };
  std::vector<SweepCase> wanted;
  // Tuning leaves no result, which a report would take for a measurement. It runs when a case after it does.
  for (const SweepCase* tuning = nullptr; const SweepCase& one : cases) {
    if (one.only_tunes) {
      tuning = &one;
    } else if (!results.contains(one.name(options.shared)) || (options.retry_failed && !is_good(one))) {
      if (tuning != nullptr) wanted.push_back(*std::exchange(tuning, nullptr));
      wanted.push_back(one);
    }
  }
  if (wanted.size() < cases.size())
    fmt::print(stderr, "{} of {} cases have results already\n", cases.size() - wanted.size(), cases.size());

  TimeLeft time_left;
  for (const SweepCase& one : wanted) time_left.expect(one.task);
  size_t done = cases.size() - wanted.size();
  const auto write_table = [&] { write_text(table, format_csv({results.begin(), results.end()})); };
  Stopwatch since_table;
  try {
    for (const SweepCase& one : wanted) {
      const std::string name = one.name(options.shared);
      const Stopwatch running;
      const Json result = run_case(one, name, options);
      if (!one.only_tunes) {
        write_text(options.out / (name + ".json"), to_text(result));
        keep(name, result);
      }
      time_left.note(one.task, running.seconds());
      fmt::print(stderr, "[{}/{}, {}] {}: {}\n", ++done, cases.size(), time_left.text(),
                 name.substr(0, name.rfind('_')), headline(result));
      if (since_table.seconds() < kTableSeconds) continue;
      write_table();
      since_table = {};
    }
  } catch (const Error&) {
    write_table();
    throw;
  }
  write_table();
  std::vector<Json> compared;
  for (const SweepCase& one : cases) {
    if (!one.only_tunes) compared.push_back(results.at(one.name(options.shared)));
  }
  fmt::print("{}", format_side_by_side(compared));
  return static_cast<int>(
      std::ranges::count_if(compared, [](const Json& result) { return result.at("status") != "ok"; }));
}

std::string slurm_script(const std::vector<SweepCase>& cases, const Words& command, bool on_gpu) {
  int64_t tasks = 1;
  for (const SweepCase& one : cases) {
    for (const auto& [option, value] : one.options)
      tasks = std::max<int64_t>(tasks, option == "--ranks" ? std::stoll(value) : 1);
  }
  std::string text = fmt::format(
      "#!/bin/sh\n#SBATCH --job-name=tally-sweep\n#SBATCH --ntasks={}\n{}#SBATCH --exclusive\n#SBATCH "
      "--signal=B:TERM@120\n"
      "# Add your partition and time. A job that runs out of time goes on when it is submitted again.\ncd {} "
      "|| exit\nexec",
      tasks, on_gpu ? "#SBATCH --gpus-per-task=1\n#SBATCH --gpu-bind=none\n" : "",
      quoted_for_shell(fs::current_path()));
  for (const std::string& word : command) text += ' ' + quoted_for_shell(word);
  return text + '\n';
}

}  // namespace tally
