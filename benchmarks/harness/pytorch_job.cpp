#include "benchmarks/harness/pytorch_job.h"

#include <unistd.h>

#include <fstream>

#include "benchmarks/harness/pytorch_python.h"
#include "engine/core/files.h"
#include "engine/nn/safetensors.h"

namespace tally {

using nlohmann::json;

namespace {

void add_ranks(json& description, const Session& session) {
  // Below the ports that the system hands out by itself. Each mode takes the next.
  constexpr int kFirstPort = 20000, kPorts = 10000;
  const Configuration& configuration = session.configuration();
  const Replication& replication = configuration.runtime.replication;
  require<UsageError>(replication.accumulation == 1 && !replication.shard_optimizer,
                      "the baseline takes neither --accumulate nor --shard-optimizer");
  require<UsageError>(!configuration.trace, "--trace shows Tally's own kernels; the baseline has none");
  if (replication.ranks == 1) return;
  std::string port = std::to_string(kFirstPort + getpid() % kPorts);
  session.ranks().broadcast(port, 0);
  const bool one_host = std::ranges::count(configuration.hosts, configuration.hosts[0]) == replication.ranks;
  description.update({{"rank", replication.rank},
                      {"ranks", replication.ranks},
                      {"host", one_host ? "127.0.0.1" : configuration.hosts[0]},
                      {"port", std::stoi(port)},
                      {"bucket_bytes", replication.bucket_bytes},
                      {"narrow_wire", replication.wire == DType::bf16}});
}

}  // namespace

PytorchJob::PytorchJob(const Session& session, int64_t batches) {
  const DeviceInfo& device = session.device().info();
  description_ = {
      {"model", session.model().name}, {"settings", json::object()},
      {"device", device.name},         {"precision", format_as(session.configuration().runtime.precision)},
      {"threads", device.threads},     {"batches", batches}};
  for (const Setting& setting : session.options().settings.all()) {
    description_["settings"][setting.name] = setting.value;
  }
  add_ranks(description_, session);

  for (const Variable* weight : session.workload().parameters().weights()) {
    description_["trained"].push_back(weight->name);
  }

  session.load_weights();
  save("weights", session.workload().parameters().read_weights(session.device()));
  for (int64_t index = 0; index < batches; ++index) {
    save(fmt::format("batch{}", index), batches_.emplace_back(session.workload().next_batch()).tensors);
  }
}

void PytorchJob::save(const std::string& name, const HostTensors& tensors) const {
  write_safetensors(file(name), tensors);
}

json PytorchJob::run(const json& task) const {
  run_program(command_for(task));
  return answer();
}

std::vector<std::string> PytorchJob::command_for(const json& task) const {
  json job = description_;
  job.update(task);
  write_atomically(folder_.path() / "job.json", [&](std::ostream& stream) {
    stream << job.dump(-1, ' ', false, json::error_handler_t::replace);
  });
  return {baseline_python(), baselines_directory() / "run.py", folder_.path()};
}

json PytorchJob::answer() const {
  json answer = json::parse(std::ifstream(folder_.path() / "answer.json"), nullptr, false);
  require(answer.is_object(), "the baseline left no answer; is TALLY_PYTHON a Python?");
  if (answer.contains("usage_error")) throw UsageError(answer["usage_error"].get<std::string>());
  return answer;
}

}  // namespace tally
