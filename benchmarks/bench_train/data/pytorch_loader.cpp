#include "benchmarks/bench_train/data/pytorch_loader.h"

#include <algorithm>
#include <sstream>

#include "benchmarks/harness/pytorch_python.h"
#include "engine/core/child.h"
#include "models/vision/recipe.h"

namespace tally {

PytorchRate time_pytorch_loader(const Session& session, int workers, double seconds) {
  const WorkloadOptions& options = session.options();
  const bool is_classifier = std::ranges::contains(options.settings.all(), "augment", &Setting::name);
  require<NoPytorchSide>(is_classifier || session.model().name == "wgan",
                         "only the models that read image folders have one, and {} does not",
                         session.model().name);
  if (!options.data) throw NoPytorchSide("it needs a folder of images as --data");
  const std::string augment = is_classifier ? options.settings.text("augment") : "none";
  require<NoPytorchSide>(augment == "crop" || augment == "shift" || augment == "none", "it lacks augment={}",
                         augment);
  const std::shared_ptr<const ImageSet> images =
      (is_classifier ? vision::read_images(options) : read_unlabelled_images(*options.data)).train;
  require<NoPytorchSide>(std::filesystem::exists(images->name(0)),
                         "it reads JPEG and PNG files, not packed images");

  Child python({baseline_python(), baselines_directory() / "image_loader.py", "--side",
                options.settings.text("image_size"), "--augment", augment, "--batch-size",
                std::to_string(options.batch_size), "--workers", std::to_string(workers), "--seconds",
                fmt::format("{}", seconds)},
               {.output = ChildOptions::Output::to_parent});
  std::string files;
  for (int64_t index = 0; index < images->size(); ++index) files.append(images->name(index)) += '\0';
  python.write(std::as_bytes(std::span(files)));
  std::istringstream answer(python.read_rest());
  require(python.wait().status == 0, "PyTorch's loader {}", python.wait().failure);
  PytorchRate rate{};
  answer >> rate.form >> rate.images_per_second;
  require(!answer.fail(), "PyTorch's loader left no answer; is TALLY_PYTHON a Python?");
  return rate;
}

}  // namespace tally
