#pragma once

#include "datasets/detection/canvas.h"
#include "datasets/detection/scenes.h"
#include "engine/ops/update.h"
#include "models/faster_rcnn/form.h"
#include "models/workload.h"

namespace tally::faster_rcnn {

Settings default_settings();

/// Every setting, checked before any data is read.
struct Configuration {
  explicit Configuration(const WorkloadOptions& options);

  /// Its classes and truths are left for the data to give.
  Form form;
  CanvasRule canvas;
  UpdateAttributes update;
  double learning_rate;
  int64_t warmup_steps, decay_after;
  VocOptions voc;
  SyntheticSceneOptions synthetic;
};

}  // namespace tally::faster_rcnn
