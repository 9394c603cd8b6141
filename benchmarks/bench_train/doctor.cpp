#include "benchmarks/bench_train/commands.h"
#include "benchmarks/harness/ceilings.h"
#include "benchmarks/harness/options.h"
#include "benchmarks/harness/result_screen.h"
#include "benchmarks/harness/text.h"
#include "benchmarks/harness/version.h"
#include "engine/core/files.h"
#include "engine/runtime/backends.h"
#include "engine/runtime/library_report.h"

namespace tally {
namespace {

void print_device(Device& device, bool remeasure) {
  const DeviceInfo& info = device.info();
  Table rows;
  if (info.is_host) rows.push_back({"threads", std::to_string(info.threads)});
  rows.push_back({"free memory", format_bytes(device.memory_status().free_bytes)});
  for (const auto& [name, value] : info.details) rows.push_back({name, value});
  for (const Precision precision : precisions_of(device)) {
    rows.push_back(
        {fmt::format("{} ceilings", precision), format_ceilings(ceilings_of(device, precision, remeasure))});
  }
  fmt::print("\n{}: {}\n{}", info.name, info.hardware, format_table(rows, "<<"));
}

void print_gpu_or_why_not(int threads, bool remeasure) {
  std::unique_ptr<Device> gpu;
  try {
    gpu = open_device("cuda", threads);
  } catch (const Error& error) {
    fmt::print("\ncuda: not usable: {}\n  {}\n", error.what(),
               has_nvidia_driver()
                   ? "docs/gpu.md says which GPUs, drivers and libraries work, and how to build for them."
                   : "With an NVIDIA GPU, install its driver (in a container, pass the GPU in) until "
                     "nvidia-smi lists it,\n  then run scripts/bench_train again.");
    return;
  }
  print_device(*gpu, remeasure);
}

void print_gpu_libraries() {
  const auto module = library_directory() / "libtally_cuda.so";
  if (!std::filesystem::exists(module)) return;
  load_plugin(module);
  Table rows;
  for (const auto& [name, describe] : all_libraries()) {
    try {
      rows.push_back({name, describe()});
    } catch (const Error& error) {
      rows.push_back({name, fmt::format("not usable: {}", error.what())});
    }
  }
  fmt::print("\nNVIDIA's libraries\n{}", format_table(rows, "<<"));
}

int doctor_command(const Configuration& configuration, bool remeasure) {
  fmt::print("Tally {}\n{}", kVersion,
             format_table({{"commit", kCommit.empty() ? "unknown" : std::string(kCommit)},
                           {"compiler", __VERSION__},
                           {"libraries", library_directory()},
                           {"cache", cache_directory()}},
                          "<<"));
  if (configuration.device != "cpu") print_gpu_libraries();
  const bool all_devices = configuration.device == "auto";
  print_device(*open_device(all_devices ? "cpu" : configuration.device, configuration.threads), remeasure);
  if (all_devices) print_gpu_or_why_not(configuration.threads, remeasure);
  return 0;
}

class Doctor final : public CommandState {
 public:
  Command command() override {
    return {"doctor",
            "Shows devices, libraries and ceilings, and what is missing",
            options_.only({"--device", "--threads", "--plugin"}) +
                std::vector<Option>{{"--remeasure", "", "Measures the ceilings again",
                                     [this](const std::string&) { remeasure_ = true; }}},
            [this] { return doctor_command(options_.configuration(), remeasure_); },
            {"bench_train doctor --remeasure"}};
  }

 private:
  ConfigurationOptions options_;
  bool remeasure_ = false;
};

const RegisterCommand<Doctor> kDoctor;

}  // namespace
}  // namespace tally
