#include "benchmarks/harness/baseline_job.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <fstream>

#include "benchmarks/harness/baseline.h"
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
  require<UsageError>(configuration.framework == Framework::pytorch, "the JAX baseline runs on one rank");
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

void require_baseline(Framework framework, const std::string& model) {
  std::vector<std::string> names;
  for (const Model& one : all_models()) {
    if (has_baseline(framework, one.name)) names.push_back(one.name);
  }
  require<UsageError>(std::ranges::contains(names, model), "the {} baseline has no {}; it has {}",
                      title_of(framework), model, fmt::join(names, ", "));
}

}  // namespace

bool has_baseline(Framework framework, const std::string& model) {
  return std::filesystem::exists(baselines_directory() / (framework == Framework::jax ? "in_jax" : "") /
                                 (model + ".py"));
}

BaselineJob::BaselineJob(const Session& session, int64_t batches)
    : framework_(session.configuration().framework) {
  require_baseline(framework_, session.model().name);
  const DeviceInfo& device = session.device().info();
  description_ = {
      {"model", session.model().name}, {"settings", json::object()},
      {"device", device.name},         {"precision", format_as(session.configuration().runtime.precision)},
      {"threads", device.threads},     {"framework", format_as(framework_)}};
  for (const Setting& setting : session.options().settings.all()) {
    description_["settings"][setting.name] = setting.value;
  }
  add_ranks(description_, session);

  for (const Variable* weight : session.workload().parameters().weights()) {
    description_["trained"].push_back(weight->name);
  }

  session.load_weights();
  save("weights", session.workload().parameters().read_weights(session.device()));
  for (int64_t index = 0; index < batches; ++index) add(session.workload().next_batch());
}

void BaselineJob::add(Batch batch) {
  save(fmt::format("batch{}", batches_.size()), batch.tensors);
  batches_.push_back(std::move(batch));
}

void BaselineJob::save(const std::string& name, const HostTensors& tensors) const {
  write_safetensors(file(name), tensors);
}

json BaselineJob::run(const json& task) const {
  run_program(command_for(task));
  return answer();
}

std::vector<std::string> BaselineJob::command_for(const json& task) const {
  json job = description_;
  job["batches"] = batches_.size();
  job.update(task);
  write_atomically(folder_.path() / "job.json", [&](std::ostream& stream) {
    stream << job.dump(-1, ' ', false, json::error_handler_t::replace);
  });
  const std::string python =
      framework_ == Framework::jax ? find_python("TALLY_PYTHON", "jax") : baseline_python();
  return {python, baselines_directory() / "run.py", folder_.path()};
}

json BaselineJob::answer() const {
  json answer = json::parse(std::ifstream(folder_.path() / "answer.json"), nullptr, false);
  require(answer.is_object(), "the baseline left no answer; is TALLY_PYTHON a Python?");
  if (answer.contains("usage_error")) throw UsageError(answer["usage_error"].get<std::string>());
  return answer;
}

}  // namespace tally
