#include "benchmarks/harness/pytorch_job.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "benchmarks/harness/pytorch_python.h"
#include "engine/core/files.h"
#include "engine/nn/safetensors.h"

namespace tally {

namespace fs = std::filesystem;
using nlohmann::json;

PytorchJob::Folder::Folder() {
  std::string name = fs::temp_directory_path() / "tally-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail("cannot create {}: {}", name, std::strerror(errno));
  path = name;
}

PytorchJob::Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

PytorchJob::PytorchJob(const Session& session, int64_t batches) {
  const DeviceInfo& device = session.device().info();
  description_ = {
      {"model", session.model().name}, {"settings", json::object()},
      {"device", device.name},         {"precision", format_as(session.configuration().runtime.precision)},
      {"threads", device.threads},     {"batches", batches}};
  for (const Setting& setting : session.options().settings.all()) {
    description_["settings"][setting.name] = setting.value;
  }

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
  write_safetensors(folder_.path / (name + ".safetensors"), tensors);
}

json PytorchJob::run(const json& task) const {
  json job = description_;
  job.update(task);
  write_atomically(folder_.path / "job.json", [&](std::ostream& stream) {
    stream << job.dump(-1, ' ', false, json::error_handler_t::replace);
  });
  run_program({baseline_python(), baselines_directory() / "run.py", folder_.path});

  json answer = json::parse(std::ifstream(folder_.path / "answer.json"), nullptr, false);
  require(answer.is_object(), "the baseline left no answer; is TALLY_PYTHON a Python?");
  if (answer.contains("usage_error")) throw UsageError(answer["usage_error"].get<std::string>());
  return answer;
}

}  // namespace tally
