#include "models/workload.h"

namespace tally {
namespace {

std::vector<Model>& registry() {
  static std::vector<Model> models;
  return models;
}

}  // namespace

RegisterModel::RegisterModel(Model model) { registry().push_back(std::move(model)); }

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
