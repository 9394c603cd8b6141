#include "models/faster_rcnn/network.h"

#include "models/faster_rcnn/losses.h"

namespace tally::faster_rcnn {
namespace {

constexpr int kTrunkStages = 3;
constexpr MatchAttributes kAnchorMatching{.foreground = 0.7, .background = 0.3, .promotes_best = true};
constexpr MatchAttributes kRegionMatching{.foreground = 0.5, .background = 0.5, .promotes_best = false};
constexpr SampleAttributes kAnchorSampling{.capacity = 256, .most_foreground = 128};
constexpr double kProposalOverlap = 0.7, kDetectionOverlap = 0.3;
constexpr double kLowestScore = -1e30;

vision::ResNetForm without_last_stage(vision::ResNetForm form) {
  form.blocks.resize(kTrunkStages);
  return form;
}

int64_t proposal_width(const Form& form) { return 8 * form.backbone.width; }

/// The elements of `x`, seen as rows of `width`, that `rows` names.
Tensor rows_of(Tensor x, int64_t width, Tensor rows) {
  return gather_rows(reshape(x, {x.type().count() / width, width}), rows, DType::f32);
}

/// [regions, classes with the background, ...] to [classes without it, regions, ...], in some shape.
Tensor by_class(Tensor x, int64_t classes) {
  const Tensors parts = split_evenly(x, classes + 1, 1);
  return concat({parts.begin() + 1, parts.end()});
}

}  // namespace

Network::Network(ParameterStore& store, const Form& form)
    : form_(form),
      normalize_pixels_(store, vision::kImageNetMean, vision::kImageNetDeviation, kLongestSide),
      trunk_(store, "", without_last_stage(form.backbone), {.frozen = true}),
      region_stage_(store, form),
      anchor_grid_(store, form.anchor_side),
      proposal_hidden_(store, "rpn.hidden", form.backbone.channels(kTrunkStages - 1), proposal_width(form),
                       Window::centered(3), {true, normal(0.01), constant(0)}),
      objectness_(store, "rpn.objectness", proposal_width(form), kAnchorsACell, normal(0.01), constant(0)),
      anchor_offsets_(store, "rpn.offsets", proposal_width(form), 4 * kAnchorsACell, normal(0.01),
                      constant(0)),
      classes_(store, "head.classes", form.backbone.channels(kTrunkStages), form.classes + 1, normal(0.01),
               constant(0)),
      region_offsets_(store, "head.offsets", form.backbone.channels(kTrunkStages), 4 * (form.classes + 1),
                      normal(0.001), constant(0)),
      offset_units_(&add_table(store, "head.offset_units", {0.1, 0.1, 0.2, 0.2})) {
  store.freeze("conv1.");
  store.freeze("layer1.");
}

Network::Scan Network::scan(Graph& graph, int64_t images, ImageSize canvas, NormMode mode) const {
  const Tensor pixels =
      graph.input("images", {DType::u8, {images, canvas.height, canvas.width, kImageChannels}});
  const Tensor sizes = graph.input("sizes", {DType::f32, {images, 2}});
  Tensor features = trunk_.stem(normalize_pixels_(pixels), mode);
  for (int stage = 0; stage < kTrunkStages; ++stage) features = trunk_.stage(stage, features, mode);

  const Scope scope(graph, "rpn.hidden");
  const Extent cells = extent_of(features);
  const Tensor hidden =
      reshape(relu(proposal_hidden_(features)), {images * cells.area(), proposal_width(form_)});
  return {sizes, features, anchor_grid_(cells, sizes), objectness_(hidden), anchor_offsets_(hidden)};
}

Tensor Network::propose(const Scan& scan, ProposalCounts counts) {
  const Scope scope(scan.sizes.graph(), "proposals");
  const auto& [anchors, on_image] = scan.anchors;
  const int64_t images = anchors.dim(0);
  const Tensor scores =
      select(reshape(on_image, {scan.objectness.dim(0), 1}), stop_gradient(scan.objectness), kLowestScore);
  const Tensor best =
      top_k(reshape(scores, {images, anchors.dim(1)}), std::min(counts.best, anchors.dim(1))).columns;
  const Tensor boxes =
      decode_boxes(anchors, reshape(cast(scan.offsets, DType::f32), anchors.shape()), best, scan.sizes);
  return reshape(rows_of(boxes, 4, suppress_boxes(boxes, {kProposalOverlap, counts.kept})),
                 {images, counts.kept, 4});
}

Tensor Network::loss(Graph& graph, int64_t images, ImageSize canvas, NormMode mode) const {
  const Tensor truths = graph.input("boxes", {DType::f32, {images, form_.truths, 4}});
  const Tensor classes = graph.input("classes", {DType::i32, {images, form_.truths}});
  const auto sample = [&](Tensor candidates, const char* keys, MatchAttributes matching,
                          SampleAttributes sampling) {
    return sample_boxes(candidates, truths, classes, match_boxes(candidates, truths, matching),
                        graph.input(keys, {DType::f32, {images, candidates.dim(1)}}), sampling);
  };
  const Scan seen = scan(graph, images, canvas, mode);

  const Scope first_stage(graph, "rpn");
  const BoxSamples anchors = sample(seen.anchors.boxes, "anchor_keys", kAnchorMatching, kAnchorSampling);
  const Tensor first = proposal_loss(reshape(rows_of(seen.objectness, 1, anchors.rows), anchors.rows.shape()),
                                     rows_of(seen.offsets, 4, anchors.rows), anchors);

  const Scope second_stage(graph, "head");
  const Tensor proposals = form_.given_proposals
                               ? graph.input("proposals", {DType::f32, {images, form_.training.kept, 4}})
                               : propose(seen, form_.training);
  const BoxSamples regions = sample(concat({proposals, truths}, 1), "region_keys", kRegionMatching,
                                    {form_.regions, form_.regions / 4});
  const Tensor pooled = region_stage_(seen.features, regions.boxes, mode);
  return first + region_loss(classes_(pooled), region_offsets_(pooled), graph.read(*offset_units_), regions);
}

Network::Found Network::detect(Graph& graph, ImageSize canvas, int64_t most) const {
  const Scan seen = scan(graph, 1, canvas, NormMode::evaluation);
  const Tensor regions = propose(seen, form_.evaluation);
  const Tensor pooled = region_stage_(seen.features, regions, NormMode::evaluation);

  // From here on the classes take the place of a batch's images.
  const Scope scope(graph, "detections");
  const int64_t classes = form_.classes;
  const int64_t count = regions.dim(1);
  const Tensor logits = classes_(pooled);
  const Tensor scores = by_class(exp(logits - restore_axis(log_sum_exp(logits, 1), 1)), classes);
  const Tensor offsets = reshape(by_class(region_offsets_(pooled), classes), {classes, count, 4});
  const TopK ranked = top_k(reshape(scores, {classes, count}), count);
  const Tensor boxes =
      decode_boxes(broadcast_to(regions, offsets.shape()), offsets * graph.read(*offset_units_),
                   ranked.columns, broadcast_to(seen.sizes, {classes, 2}));
  const Tensor kept = suppress_boxes(boxes, {kDetectionOverlap, most});
  return {reshape(rows_of(boxes, 4, kept), {classes, most, 4}), rows_of(ranked.values, 1, kept)};
}

}  // namespace tally::faster_rcnn
