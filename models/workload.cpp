#include "models/workload.h"

#include <algorithm>
#include <ostream>

#include "engine/core/files.h"

namespace tally {
namespace {

std::vector<Model>& registry() {
  static std::vector<Model> models;
  return models;
}

}  // namespace

double Workload::Step::loss() const {
  const Run* run = std::get_if<Run>(&outcome);
  return run != nullptr ? run->scalar("loss") : std::get<double>(outcome);
}

Workload::Step Workload::train_in_parts(std::span<const Batch> batches, const BeginPart& begin_part) {
  Step total{0.0};
  for (size_t index = 0; index < batches.size(); ++index) {
    const double share = begin_part(index);
    const Step part = train(batches[index]);
    total = {total.loss() + share * part.loss(), total.flops + part.flops,
             total.data_seconds + part.data_seconds};
  }
  return total;
}

void write_outputs(const std::optional<std::filesystem::path>& file, const std::vector<std::string>& lines,
                   const Ranks& ranks) {
  if (!file || !ranks.is_first()) return;
  write_atomically(*file, [&](std::ostream& stream) {
    for (const std::string& line : lines) stream << line << '\n';
  });
}

Flops Workload::most_flops_a_step() {
  return std::ranges::max(training_programs(), {},
                          [](const Program* program) { return program->flops().model; })
      ->flops();
}

RegisterModel::RegisterModel(Model model) {
  const auto place = std::ranges::lower_bound(registry(), model.name, {}, &Model::name);
  registry().insert(place, std::move(model));
}

const std::vector<Model>& all_models() { return registry(); }

const Model& find_model(const std::string& name) {
  std::vector<std::string> names;
  for (const Model& model : registry()) {
    if (model.name == name) return model;
    names.push_back(model.name);
  }
  fail_unknown("model", name, names);
}

}  // namespace tally
