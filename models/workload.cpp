#include "models/workload.h"

#include <algorithm>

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
