#include "models/vision/recipe.h"

#include <numbers>

namespace tally::vision {
namespace {

constexpr int64_t kLargestSide = 4096;
constexpr double kReferenceBatch = 256;

ImageTransform augmentation(const Settings& settings, int64_t side) {
  const std::string& kind = settings.choice("augment", {"crop", "shift", "none"});
  if (kind == "crop") return ImageTransform::random_resized_crop(side);
  return kind == "shift" ? ImageTransform::pad_and_crop(side, side / 8)
                         : ImageTransform::center_crop(side, side);
}

Schedule read_schedule(const WorkloadOptions& options, UpdateRule rule) {
  const Settings& settings = options.settings;
  const std::map<std::string, Schedule::Form> forms{{"steps", Schedule::Form::steps},
                                                    {"cosine", Schedule::Form::cosine},
                                                    {"linear", Schedule::Form::linear}};
  const double scaled = settings.number("learning_rate", 0, 1e34) *
                        static_cast<double>(options.whole_batch()) / kReferenceBatch;
  const double adaptive = settings.number("adaptive_rate", 0, 1e34);
  const double epochs = settings.text("schedule_epochs").empty()
                            ? std::max(options.epochs, 1)
                            : settings.number("schedule_epochs", 1e-3, 1e6);
  return {rule == UpdateRule::sgd ? scaled : adaptive,
          settings.text("warmup_epochs").empty() ? epochs / 5 : settings.number("warmup_epochs", 0, 1e6),
          epochs, forms.at(settings.choice("schedule", {"steps", "cosine", "linear"}))};
}

}  // namespace

double Schedule::rate(int64_t step, int64_t steps_per_epoch) const {
  const auto in_epochs = [&](int64_t steps) {
    return static_cast<double>(steps) / static_cast<double>(steps_per_epoch);
  };
  const double warmed = in_epochs(step + 1) < warmup_epochs ? in_epochs(step + 1) / warmup_epochs : 1;
  const double progress = std::min(in_epochs(step) / epochs, 1.0);
  if (form == Form::linear && warmed == 1)
    return peak * (1 - progress) / std::max(1 - warmup_epochs / epochs, 1 - progress + 1e-12);
  if (form == Form::linear) return peak * warmed;
  if (form == Form::cosine) return peak * warmed * (1 + std::cos(std::numbers::pi * progress)) / 2;
  // After 30, 60 and 80 of 90 epochs, as in Goyal et al., 2017.
  const auto drops =
      std::ranges::count_if(std::array{30.0, 60.0, 80.0}, [&](double at) { return progress >= at / 90; });
  return peak * warmed * std::pow(0.1, drops);
}

Settings default_settings(const ClassifierForm& form) {
  std::vector<Setting> settings = form.settings;
  settings.insert(
      settings.end(),
      {{"image_size", std::to_string(form.image_size), "the side of the square that the network sees"},
       {"classes", "", "data: a file of folder names in label order (sorted); synthetic: how many"},
       {"optimizer", "momentum", "sgd, momentum, nesterov, adam or rmsprop"},
       {"learning_rate", "0.1",
        "SGD's peak rate for a batch of 256; it scales with the batch over all ranks"},
       {"adaptive_rate", "1e-3", "Adam's or RMSProp's peak rate"},
       {"momentum", "0.9", "also Adam's first beta"},
       {"weight_decay", "1e-4", "of every weight"},
       {"label_smoothing", "0", "share of a label's probability that goes to all classes"},
       {"warmup_epochs", "5", "over which the rate rises linearly; empty for a fifth of the schedule"},
       {"schedule", "steps",
        "steps: tenfold drops at 1/3, 2/3 and 8/9 of schedule_epochs; cosine or linear: down to 0"},
       {"schedule_epochs", "90", "the schedule's length; empty for --epochs"},
       {"augment", "crop", "crop: random resized crop and mirror; shift: by up to 1/8, and mirror; none"},
       {"cutout", "0", "the side of a square of each training image that is painted grey"},
       {"resize", "",
        "evaluation: the short side before the centre crop (8/7 of image_size with augment=crop)"},
       {"holdout", "0.1", "data without splits: the share held out; with 0, all images train and are scored"},
       {"images", "2048", "synthetic: images an epoch, rounded up to whole batches"}});
  Settings defaults(settings);
  for (const std::string& assignment : form.recipe) defaults.assign(assignment);
  return defaults;
}

Recipe read_recipe(const ClassifierForm& form, const WorkloadOptions& options) {
  const Settings& settings = options.settings;
  require<UsageError>(options.batch_size > 0, "the batch size must be at least 1");
  const int64_t side = settings.integer("image_size", form.least_image_size, kLargestSide);
  ImageTransform training = augmentation(settings, side);
  training.cutout = settings.integer("cutout", 0, side);
  int64_t short_side = training.random_part ? ceil_div(side * 8, 7) : side;
  if (!settings.text("resize").empty()) short_side = settings.integer("resize", side, 2 * kLargestSide);
  const std::string& optimizer =
      settings.choice("optimizer", {"sgd", "momentum", "nesterov", "adam", "rmsprop"});
  const UpdateRule adaptive = optimizer == "adam" ? UpdateRule::adam : UpdateRule::rms_prop;
  const UpdateRule rule = optimizer == "adam" || optimizer == "rmsprop" ? adaptive : UpdateRule::sgd;
  UpdateAttributes update{.beta1 = settings.number("momentum", 0, 1),
                          .clip_norm = kNoClipping,
                          .weight_decay = settings.number("weight_decay", 0, 1),
                          .nesterov = optimizer == "nesterov"};
  if (optimizer == "sgd") update.beta1 = 0;
  if (rule == UpdateRule::rms_prop) update.beta2 = 0.99;
  return {.training = {options.batch_size, training, options.seed, options.loader_threads, options.shard},
          .evaluation = {options.batch_size, ImageTransform::center_crop(side, short_side), options.seed,
                         options.loader_threads},
          .schedule = read_schedule(options, rule),
          .rule = rule,
          .update = update,
          .label_smoothing = settings.number("label_smoothing", 0, 1)};
}

ImageData read_images(const WorkloadOptions& options, int64_t synthetic_classes) {
  const Settings& settings = options.settings;
  const std::string& classes = settings.text("classes");
  if (options.data) {
    require<UsageError>(
        classes.empty() || std::filesystem::exists(classes),
        "with --data, setting 'classes' names a file of folder names, and there is no file '{}'", classes);
    return read_labelled_images(
        *options.data,
        {.class_list = classes.empty() ? std::nullopt : std::optional<std::filesystem::path>(classes),
         .holdout = settings.number("holdout", 0, 0.9)});
  }
  const int64_t images = round_up(settings.integer("images", 1, 10'000'000), options.whole_batch());
  return synthetic_images(classes.empty() ? synthetic_classes : settings.integer("classes", 2, 100'000),
                          images, ceil_div(images, 8), options.seed);
}

}  // namespace tally::vision
