#include "benchmarks/harness/training/checkpoint.h"

#include <fmt/ranges.h>

#include "benchmarks/harness/session.h"
#include "benchmarks/harness/training/run_folder.h"
#include "benchmarks/harness/training/training_json.h"
#include "engine/runtime/variables.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFormatVersion = "1";
const std::string kState = "state/", kBest = "best/";

std::string position_name(int rank) { return fmt::format("position/{}", rank); }

HostTensor as_tensor(std::string_view bytes, const TensorType& type) {
  HostTensor tensor(type);
  bytes.copy(tensor.elements<char>().data(), tensor.bytes.size());
  return tensor;
}

std::string as_bytes(const HostTensor& tensor) {
  return {tensor.elements<char>().data(), tensor.bytes.size()};
}

void add_bytes(HostTensors& tensors, const std::string& name, const std::string& bytes) {
  if (!bytes.empty()) tensors[name] = as_tensor(bytes, {DType::u8, {std::ssize(bytes)}});
}

/// What must stay as it was for the run to go on, by the names that the user knows.
Json identity_of(const Session& session) {
  const WorkloadOptions& options = session.options();
  Json identity{{"--model", session.model().name},
                {"--batch-size", options.batch_size},
                {"--ranks", options.shard.ranks},
                {"--accumulate", options.shard.accumulation},
                {"--precision", format_as(session.configuration().runtime.precision)},
                {"--seed", options.seed},
                {"--data", options.data ? "real" : "synthetic"},
                {"--weights", session.configuration().weights.value_or("").filename()}};
  for (const Setting& setting : options.settings.all()) identity["--set " + setting.name] = setting.value;
  for (const auto& [name, value] : session.workload().data_fingerprints()) identity["the " + name] = value;
  identity["the steps in an epoch"] = session.workload().steps_per_epoch();
  // Through text, as the saved one has been.
  return Json::parse(to_text(identity));
}

/// Each variable comes from the first rank that uses it, which with a sharded optimizer is its only one.
void add_optimizer_state(HostTensors& tensors, const Session& session) {
  Ranks& ranks = session.ranks();
  const std::vector<Variable*> variables =
      session.workload().parameters().of_category(Category::optimizer_state);
  std::string used;
  for (const Variable* variable : variables) used += variable->storage ? 'y' : 'n';
  const std::vector<std::string> users = ranks.gather(used);
  for (size_t index = 0; index < variables.size(); ++index) {
    Variable& variable = *variables[index];
    const auto owner =
        std::ranges::find(users, 'y', [&](const std::string& of_rank) { return of_rank[index]; }) -
        users.begin();
    if (owner == ranks.size) continue;
    std::string bytes = owner == ranks.rank ? as_bytes(read_variable(session.device(), variable)) : "";
    if (owner > 0) ranks.broadcast(bytes, static_cast<int>(owner));
    if (ranks.is_first()) tensors[kState + variable.name] = as_tensor(bytes, variable.type);
  }
}

/// Calls `read` with the metadata, and names the file in any failure.
template <class Read>
auto from_header(const fs::path& path, Read read) {
  Metadata metadata = read_safetensors_metadata(path);
  require(metadata.contains("run"), "{} is not a checkpoint", path.string());
  require(metadata["format_version"] == kFormatVersion, "{} has format version {}, and this Tally reads {}",
          path.string(), metadata["format_version"], kFormatVersion);
  try {
    return read(metadata);
  } catch (const UsageError&) {
    throw;
  } catch (const std::exception& error) {
    fail("the checkpoint {} is damaged: {}", path.string(), error.what());
  }
}

}  // namespace

Metadata weights_metadata(const Session& session) {
  Metadata metadata = session.workload().data_fingerprints();
  metadata[kTrainedBy] = "tally";
  for (const Setting& setting : session.options().settings.all()) {
    if (setting.name == kHoldout) metadata[kHoldout] = setting.value;
  }
  return metadata;
}

void save_checkpoint(const fs::path& path, const Session& session, const RunState& state,
                     const HostTensors& best_weights) {
  Workload& workload = session.workload();
  HostTensors tensors;
  add_optimizer_state(tensors, session);
  const std::vector<std::string> positions = session.ranks().gather(workload.save_position());
  if (!session.ranks().is_first()) return;

  tensors.merge(workload.parameters().read_weights(session.device()));
  for (const auto& [name, values] : best_weights) tensors[kBest + name] = values;
  for (int rank = 0; rank < std::ssize(positions); ++rank)
    add_bytes(tensors, position_name(rank), positions[rank]);
  for (const auto& [name, words] : workload.vocabularies())
    add_bytes(tensors, "data/" + name, fmt::to_string(fmt::join(words, "\n")));

  const auto& [steps, losses, units, seconds, checkpoint_seconds] = state.epoch;
  const Json progress{{"step", state.step},
                      {"first_loss", state.first_loss},
                      {"epochs", state.epochs},
                      {"data", state.data},
                      {"epoch",
                       {{"steps", steps},
                        {"losses", losses},
                        {"units", units},
                        {"seconds", seconds},
                        {"checkpoint_seconds", checkpoint_seconds}}},
                      {"training", training_json(state.training)}};
  Metadata metadata = weights_metadata(session);
  metadata.insert({{"format_version", kFormatVersion},
                   {"run", to_text(identity_of(session), -1)},
                   {"progress", to_text(progress, -1)},
                   {"kernels", session.runtime().tuner().choices()}});
  write_safetensors(path, tensors, metadata);
}

RunState read_run_state(const fs::path& path) {
  return from_header(path, [](Metadata& metadata) {
    const Json progress = Json::parse(metadata["progress"]);
    const Json& epoch = progress.at("epoch");
    RunState state{progress.at("step"),
                   {epoch.at("steps"), epoch.at("losses"), epoch.at("units"), epoch.at("seconds"),
                    epoch.at("checkpoint_seconds")},
                   read_training(progress.at("training")),
                   progress.at("first_loss"),
                   progress.at("epochs"),
                   progress.at("data")};
    require(0 <= state.epoch.steps && state.epoch.steps <= state.step, "its steps make no sense");
    return state;
  });
}

void begin_resuming(const fs::path& path, const Session& session) {
  from_header(path, [&](Metadata& metadata) {
    const Json saved = Json::parse(metadata["run"]);
    const Json now = identity_of(session);
    for (const auto& [name, value] : saved.items()) {
      require<UsageError>(now.value(name, Json()) == value, "cannot resume {}: {} was {}, and is now {}",
                          path.string(), name, value.dump(), now.value(name, Json()).dump());
    }
    session.runtime().tuner().adopt(metadata["kernels"]);
  });
}

HostTensors finish_resuming(const fs::path& path, const Session& session) {
  Workload& workload = session.workload();
  HostTensors saved = read_safetensors(path);
  for (Variable* variable : workload.parameters().of_category(Category::optimizer_state)) {
    if (!variable->storage) continue;
    const auto found = saved.find(kState + variable->name);
    require(found != saved.end(), "the checkpoint {} lacks '{}'", path.string(), variable->name);
    write_variable(session.device(), *variable, found->second);
  }
  if (const auto position = saved.find(position_name(session.ranks().rank)); position != saved.end()) {
    workload.restore_position(as_bytes(position->second));
  }
  HostTensors weights;
  HostTensors best;
  for (auto& [name, values] : saved) {
    if (name.starts_with(kBest))
      best[name.substr(kBest.size())] = std::move(values);
    else if (!name.contains('/'))
      weights[name] = std::move(values);
  }
  workload.parameters().write_weights(session.device(), weights);
  return best;
}

}  // namespace tally
