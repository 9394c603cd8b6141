#include "benchmarks/harness/baseline.h"
#include "benchmarks/harness/sweep/cases.h"
#include "models/workload.h"

namespace tally {
namespace {

struct Subject {
  std::string model;
  /// The setting that makes an input larger, and some values of it.
  std::string size;
  std::vector<std::string> sizes;
};

const std::vector<Subject> kTbd{{"resnet50", "image_size", {"112", "224", "448"}},
                                {"inception3", "image_size", {"149", "299", "599"}},
                                {"seq2seq", "length", {"12", "25", "50", "100"}},
                                {"transformer", "length", {"16", "32", "128", "256"}},
                                {"faster_rcnn", "short_side", {"300", "450", "600"}},
                                {"deepspeech2", "seconds", {"2", "4", "8", "16"}},
                                {"wgan", "image_size", {"32", "64", "128"}},
                                {"a3c", "rollout", {"5", "10", "20"}}};

std::vector<std::string> baselines_of(const std::string& model) {
  if (has_baseline(Framework::jax, model)) return {"pytorch", "jax"};
  return {"pytorch"};
}

const std::vector<Subject> kLater{{"vgg16", "image_size", {"112", "224", "448"}},
                                  {"rnn_lm", "length", {"18", "35", "70", "140"}},
                                  {"aoa_reader", "length", {"200", "400", "800"}},
                                  {"squad_reader", "length", {"70", "140", "280"}}};

/// Those of the models that a suite knows.
std::vector<Subject> subjects_named(const std::vector<std::string>& models) {
  std::vector<Subject> subjects = kTbd;
  subjects.append_range(kLater);
  std::erase_if(subjects, [&](const Subject& one) { return !std::ranges::contains(models, one.model); });
  return subjects;
}

int64_t usual_batch(const std::string& model, bool on_gpu) {
  return on_gpu ? find_model(model).gpu_batch_size : find_model(model).cpu_batch_size;
}

const std::vector<Axis> kFewSteps{{"--steps", {"2"}}, {"--warmup", {"0"}}};

/// Doubles from a fraction of the default to a multiple of it.
std::vector<std::string> batch_ladder(int64_t usual, int64_t divisor, int64_t multiple) {
  std::vector<std::string> sizes;
  for (int64_t size = std::max<int64_t>(usual / divisor, 1); sizes.size() < 2 || size <= usual * multiple;
       size *= 2)
    sizes.push_back(std::to_string(size));
  return sizes;
}

}  // namespace

std::vector<SweepCase> tbd_suite(bool quick, bool on_gpu) {
  std::vector<SweepCase> cases;
  const auto add = [&](const char* task, const SweepAxes& axes) {
    std::ranges::move(product_of(task, axes), std::back_inserter(cases));
  };
  // A GPU's steps are short, so only a CPU's are cut down.
  const bool few_steps = quick && !on_gpu;
  for (const auto& [name, size, sizes] : kTbd) {
    const int64_t usual = usual_batch(name, on_gpu);
    const auto axes = [&](const std::vector<std::string>& batches, const char* option,
                          const std::vector<std::string>& values, bool is_timed) {
      SweepAxes made{.options = {{"--model", {name}}, {"--batch-size", batches}, {option, values}}};
      if (few_steps && is_timed && name != "a3c") made.options.append_range(kFewSteps);
      return made;
    };
    const std::vector<std::string> at_default{std::to_string(usual)};
    const std::vector<std::string> ladder =
        quick ? batch_ladder(usual, 4, 1) : batch_ladder(usual, 8, on_gpu ? 8 : 4);
    add("benchmark", axes(ladder, "--optimize", {"all"}, true));
    add("benchmark", axes(quick ? at_default : ladder, "--optimize", {"none"}, true));
    SweepAxes by_size = axes(at_default, "--optimize", {"all", "none"}, false);
    by_size.settings = {{size, sizes}};
    add("plan", by_size);
    if (quick) continue;
    add("benchmark", axes(ladder, "--framework", baselines_of(name), true));
    if (name == "resnet50") add("benchmark", axes(at_default, "--ranks", {"1", "2", "4"}, true));
  }
  return cases;
}

std::vector<SweepCase> deep500_suite(bool quick, bool on_gpu) {
  std::vector<SweepCase> cases;
  for (const auto& [name, size, sizes] :
       subjects_named({"vgg16", "resnet50", "seq2seq", "rnn_lm", "aoa_reader"})) {
    const SweepAxes by_size{.options = {{"--model", {name}}, {"--optimize", {"all", "none"}}},
                            .settings = {{size, sizes}}};
    SweepAxes timed = by_size;
    if (quick) timed.settings.clear();
    if (quick && !on_gpu) {
      timed.options.push_back({"--batch-size", {std::to_string(ceil_div(usual_batch(name, on_gpu), 4))}});
      timed.options.append_range(kFewSteps);
    }
    cases.append_range(product_of("benchmark", timed));
    cases.append_range(product_of("plan", by_size));
  }
  return cases;
}

std::vector<SweepCase> pytorch_suite(bool quick, bool on_gpu, const std::vector<std::string>& more) {
  std::vector<std::string> models = more;
  for (const Subject& subject : kTbd) models.push_back(subject.model);
  std::vector<SweepCase> cases;
  for (const auto& [name, size, sizes] : subjects_named(models)) {
    const auto add = [&](const NamedTexts& options, const std::vector<std::string>& settings) {
      SweepCase ours{"benchmark", {{"--model", name}}, settings, settings.empty() ? "" : '_' + settings[0]};
      ours.options.insert(ours.options.end(), options.begin(), options.end());
      // The game's speed is no part of the comparison.
      if (name == "a3c") ours.settings.emplace_back("env=none");
      SweepCase tuning = ours;
      tuning.options.insert(tuning.options.end(), {{"--steps", "1"}, {"--warmup", "0"}});
      tuning.only_tunes = true;
      cases.push_back(tuning);
      for (const std::string& baseline : baselines_of(name))
        cases.emplace_back(ours).options.emplace_back("--framework", baseline);
      cases.push_back(ours);
    };
    add({}, {});
    if (quick) continue;
    const int64_t usual = usual_batch(name, on_gpu);
    if (usual >= 4) add({{"--batch-size", std::to_string(usual / 4)}}, {});
    add({{"--batch-size", std::to_string(usual * 4)}}, {});
    add({}, {size + '=' + (sizes[0] != find_model(name).settings.text(size) ? sizes[0] : sizes[1])});
    if (!on_gpu) add({{"--threads", "1"}}, {});
  }
  return cases;
}

}  // namespace tally
