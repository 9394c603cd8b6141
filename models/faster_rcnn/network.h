#pragma once

#include "engine/nn/layers.h"
#include "models/faster_rcnn/anchors.h"
#include "models/faster_rcnn/region_stage.h"
#include "models/vision/pixels.h"

namespace tally::faster_rcnn {

/// Faster R-CNN (Ren et al., 2015) with a ResNet as in He et al. (2015). The ResNet has torchvision's names.
/// batches.h describes the inputs.
class Network {
 public:
  Network(ParameterStore& store, const Form& form);

  /// The sum of the four losses. NormMode::calibration also sets the frozen statistics.
  Tensor loss(Graph& graph, int64_t images, ImageSize canvas, NormMode mode = NormMode::evaluation) const;

  /// Each class's best boxes after suppression, with padding: f32[classes, most, 4] and f32[classes * most,
  /// 1].
  struct Found {
    Tensor boxes, scores;
  };
  /// In one image.
  Found detect(Graph& graph, ImageSize canvas, int64_t most) const;

  /// Whether a weight is one that an image classifier lacks.
  static bool is_for_detection(std::string_view name) {
    return name.starts_with("rpn.") || name.starts_with("head.");
  }

 private:
  /// What the trunk and the proposal network make of the images. The last two have a row an anchor.
  struct Scan {
    Tensor sizes, features;
    AnchorGrid::Anchors anchors;
    Tensor objectness, offsets;
  };
  Scan scan(Graph& graph, int64_t images, ImageSize canvas, NormMode mode) const;
  static Tensor propose(const Scan& scan, ProposalCounts counts);

  Form form_;
  vision::PixelNormalizer normalize_pixels_;
  vision::ResNetTrunk trunk_;
  RegionStage region_stage_;
  AnchorGrid anchor_grid_;
  Convolution proposal_hidden_;
  Dense objectness_, anchor_offsets_, classes_, region_offsets_;
  Variable* offset_units_;
};

}  // namespace tally::faster_rcnn
