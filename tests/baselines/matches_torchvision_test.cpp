#include "benchmarks/harness/pytorch_python.h"
#include "datasets/detection/average_precision.h"
#include "engine/nn/safetensors.h"
#include "engine/ops/boxes.h"
#include "engine/ops/ops.h"
#include "models/faster_rcnn/anchors.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

constexpr const char* kBoxScript = R"(
import sys, torch
from safetensors.torch import load_file, save_file
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import box_iou, clip_boxes_to_image, nms, remove_small_boxes

given = {name: values[0] for name, values in load_file(sys.argv[1]).items()}
truths, keys, coder = given["truths"][:-2], given["keys"], BoxCoder((1, 1, 1, 1))
generator = AnchorGenerator(((64, 128, 256),))
anchors = generator.grid_anchors([[38, 63]], [[torch.tensor(16)] * 2])[0] + 8

scores, best = given["scores"].sort(descending=True, stable=True)
boxes = clip_boxes_to_image(coder.decode_single(given["offsets"], anchors)[best[:12000]], (600, 1000))
whole = remove_small_boxes(boxes, 1e-9)
kept = whole[nms(boxes[whole], scores[whole], 0.7)][:2000]

matches = Matcher(0.7, 0.3, allow_low_quality_matches=True)(box_iou(truths, anchors))
order = keys.argsort(descending=True, stable=True)
foreground = order[matches[order] >= 0][:128]
rows = torch.cat([foreground, order[matches[order] == -1]])[:256]
offsets, labels = torch.zeros(256, 4), torch.zeros(256)
offsets[: len(foreground)] = coder.encode_single(truths[matches[foreground]], anchors[foreground])
labels[: len(foreground)] = given["classes"][matches[foreground]]
save_file(dict(anchors=anchors, boxes=boxes, kept=kept, matches=matches, rows=rows, offsets=offsets, labels=labels),
          sys.argv[2])
)";

/// The evaluation of the VOC development kit, on arrays.
constexpr const char* kPrecisionScript = R"(
import sys, numpy as np
from safetensors.numpy import load_file, save_file

given, precisions = load_file(sys.argv[1]), []
for label in np.unique(given["objects"][:, 1]):
    objects, found = (given[name][given[name][:, 1] == label].astype(float) for name in ("objects", "detections"))
    found = found[np.argsort(-found[:, 2], kind="stable")]
    a, b = found[:, None, 3:], objects[None, :, 3:]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(2)
    areas = sum((box[..., 2:] - box[..., :2]).prod(2) for box in (a, b))
    overlaps = shared / (areas - shared) * (found[:, :1] == objects[:, 0])
    hits, misses, taken = np.zeros(len(found)), np.zeros(len(found)), set()
    for index, nearest in enumerate(overlaps.argmax(1)):
        if overlaps[index, nearest] < 0.5:
            misses[index] = 1
        elif not objects[nearest, 2]:
            (misses if nearest in taken else hits)[index] = 1
            taken.add(nearest)
    recall = hits.cumsum() / (objects[:, 2] == 0).sum()
    precision = hits.cumsum() / np.maximum((hits + misses).cumsum(), 1)
    precisions += [precision[recall >= step / 10].max(initial=0) for step in range(11)]
save_file({"map": np.array([np.mean(precisions)])}, sys.argv[2])
)";

reference::NamedValues ask_python(const char* script, const HostTensors& given) {
  const ScratchFolder folder;
  write_safetensors(folder / "given", given);
  run_program({baseline_python(), "-c", script, folder / "given", folder / "found"});
  return values_of(read_safetensors(folder / "found"));
}

Rectangle random_box(const Random& random, double reach, double longest) {
  const auto draw = [&](uint64_t position, double limit) {
    return std::floor(4 * limit * random.uniform(position)) / 4;
  };
  const double left = draw(0, reach);
  const double top = draw(1, reach);
  return {left, top, left + 10 + draw(2, longest), top + 10 + draw(3, longest)};
}

class MatchesTorchvision : public DeviceTest {};

TEST_P(MatchesTorchvision, InAnchorsProposalsAndSamplesAtFullSize) {
  constexpr int64_t kAnchors = 38 * 63 * 9, kTruths = 12;
  std::vector<double> truths;
  for (int64_t truth = 0; truth < kTruths - 2; ++truth) {
    const auto [left, top, right, bottom] = random_box(Random(truth), 300, 280);
    truths.insert(truths.end(), {left, top, right, bottom});
  }
  truths.resize(4 * kTruths);
  const HostTensors given{{"sizes", {{DType::f32, {1, 2}}, std::array{1000.0, 600.0}}},
                          {"truths", {{DType::f32, {1, kTruths, 4}}, truths}},
                          {"classes", random_tensor({DType::i32, {1, kTruths}}, Random(1), 1, 21)},
                          {"scores", random_tensor({DType::f32, {1, kAnchors}}, Random(2))},
                          {"offsets", random_tensor({DType::f32, {1, kAnchors, 4}}, Random(3), -0.2, 0.2)},
                          {"keys", random_tensor({DType::f32, {1, kAnchors}}, Random(4), 1, 1000)}};

  ParameterStore store(0);
  Runtime runtime(*device, {});
  Graph graph = runtime.new_graph();
  std::map<std::string, Tensor> in;
  for (const auto& [name, tensor] : given) in[name] = graph.input(name, tensor.type);
  const Tensor anchors = faster_rcnn::AnchorGrid(store, 64)({38, 63}, in["sizes"]).boxes;
  const Tensor boxes = decode_boxes(anchors, in["offsets"], top_k(in["scores"], 12000).columns, in["sizes"]);
  const Tensor matches = match_boxes(anchors, in["truths"], {0.7, 0.3, true});
  const BoxSamples samples =
      sample_boxes(anchors, in["truths"], in["classes"], matches, in["keys"], {256, 128});
  for (const auto& [name, tensor] : std::vector<NamedTensor>{{"anchors", anchors},
                                                             {"boxes", boxes},
                                                             {"kept", suppress_boxes(boxes, {0.7, 2000})},
                                                             {"matches", matches},
                                                             {"rows", samples.rows},
                                                             {"offsets", samples.offsets},
                                                             {"labels", samples.labels}}) {
    graph.output(name, tensor);
  }

  const reference::NamedValues expected = ask_python(kBoxScript, given);
  EXPECT_TRUE(are_close(run_once(runtime, graph, given), expected, 1e-6));
  EXPECT_GT(expected.at("kept").back(), 2100) << "too little was suppressed to tell";
  EXPECT_GT(expected.at("labels").at(kTruths), 0) << "too few anchors are foreground to tell";
}

TALLY_ON_EACH_DEVICE(MatchesTorchvision);

TEST(MatchesVocEvaluation, OnCrowdedImages) {
  std::vector<VocImage> images(30);
  std::vector<std::vector<Detection>> detections(images.size());
  std::map<std::string, std::vector<double>> tables;
  for (int draw = 0; draw < 1500; ++draw) {
    const Random random(draw);
    const int64_t image = random.below(4, std::ssize(images));
    const auto label = static_cast<int32_t>(random.below(5, 3));
    const Rectangle box = random_box(random, 12, 25);
    const bool is_object = draw % 4 == 0;
    const double third = is_object ? static_cast<double>(draw % 20 == 0) : random.uniform(6);
    if (is_object) {
      images[image].objects.push_back({box, label, third == 1});
    } else {
      detections[image].push_back({box, label, third});
    }
    std::vector<double>& table = tables[is_object ? "objects" : "detections"];
    table.insert(table.end(), {1.0 * image, 1.0 * label, third, box.left, box.top, box.right, box.bottom});
  }
  HostTensors given;
  for (const auto& [name, table] : tables) given[name] = {{DType::f32, {std::ssize(table) / 7, 7}}, table};

  const double expected = ask_python(kPrecisionScript, given).at("map")[0];
  EXPECT_GT(expected, 0.1);
  EXPECT_LT(expected, 0.9);
  EXPECT_NEAR(mean_average_precision(images, detections), expected, 1e-7);
}

}  // namespace
}  // namespace tally::test
