#pragma once

#include "datasets/detection/average_precision.h"
#include "datasets/detection/canvas.h"
#include "engine/runtime/runtime.h"
#include "models/faster_rcnn/network.h"
#include "models/workload.h"

namespace tally::faster_rcnn {

/// Runs a network on one image at a time, with a Program for each canvas.
class Detector {
 public:
  Detector(Runtime& runtime, const Network& network, const CanvasRule& rule)
      : runtime_(runtime), network_(network), rule_(rule) {}

  /// Makes room in the Runtime for these images' canvases.
  void plan(std::span<const VocImage> images);

  /// For each image its best 100 detections, best first, in its own pixels. The ranks share the images out.
  std::vector<std::vector<Detection>> detect(std::span<const VocImage> images, int loader_threads,
                                             Ranks& ranks);
  /// The images must outlive it.
  Inference inference(std::span<const VocImage> images);

 private:
  Program& program_for(ImageSize canvas);

  Runtime& runtime_;
  const Network& network_;
  CanvasRule rule_;
  std::map<std::pair<int64_t, int64_t>, std::unique_ptr<Program>> programs_;
};

/// A line a detection, with tabs: the image, the class, the score, and left, top, right and bottom.
std::vector<std::string> list_detections(std::span<const VocImage> images,
                                         std::span<const std::vector<Detection>> detections,
                                         const std::vector<std::string>& classes);

/// A sheet of the first few images, each with its detections that score at least one half.
Image draw_detections(std::span<const VocImage> images, std::span<const std::vector<Detection>> detections,
                      const std::vector<std::string>& classes);

}  // namespace tally::faster_rcnn
