#include "models/faster_rcnn/detector.h"

#include <algorithm>
#include <ranges>

#include "datasets/detection/scenes.h"
#include "datasets/image/drawing.h"
#include "datasets/parallel_loader.h"
#include "models/faster_rcnn/batches.h"

namespace tally::faster_rcnn {
namespace {

constexpr int64_t kMostDetections = 100;

std::vector<Detection> best_detections(const Run& run, ImageSize resized, ImageSize original) {
  const std::vector<double> corners = run.read("boxes").values();
  const std::vector<double> scores = run.read("scores").values();
  std::vector<Detection> found;
  for (size_t at = 0; at < scores.size(); ++at) {
    const Rectangle box{corners[4 * at], corners[4 * at + 1], corners[4 * at + 2], corners[4 * at + 3]};
    if (box.width() > 0 && scores[at] > 0)
      found.push_back(
          {rescaled(box, resized, original), static_cast<int32_t>(at / kMostDetections), scores[at]});
  }
  std::ranges::stable_sort(found, std::greater{}, &Detection::score);
  return {found.begin(), found.begin() + std::min(std::ssize(found), kMostDetections)};
}

}  // namespace

Program& Detector::program_for(ImageSize canvas) {
  std::unique_ptr<Program>& program = programs_[{canvas.width, canvas.height}];
  if (!program) {
    Graph graph = runtime_.new_graph();
    const auto [boxes, scores] = network_.detect(graph, canvas, kMostDetections);
    graph.output("boxes", boxes);
    graph.output("scores", scores);
    program = runtime_.compile(graph);
  }
  return *program;
}

void Detector::plan(std::span<const VocImage> images) {
  for (const VocImage& image : images) program_for(rule_.canvas(image.size));
}

std::vector<std::vector<Detection>> Detector::detect(std::span<const VocImage> all, int loader_threads,
                                                     Ranks& ranks) {
  const Ranks::Share own = ranks.share_of(std::ssize(all));
  const std::span<const VocImage> images = all.subspan(own.first, own.size());
  plan(images);
  ParallelLoader<Batch> loader([&](int64_t index) { return evaluation_batch(images[index], rule_); },
                               loader_threads, std::ssize(images));
  std::vector<std::string> as_bytes;
  const auto collect = [&](const Run& run) {
    const ImageSize size = images[as_bytes.size()].size;
    const std::vector<Detection> best = best_detections(run, rule_.resized(size), size);
    as_bytes.emplace_back(reinterpret_cast<const char*>(best.data()), best.size() * sizeof(Detection));
  };
  // An image's results are read only once the next has been started, which keeps a GPU busy.
  std::optional<Run> under_way;
  while (!loader.done()) {
    const Batch batch = loader.next();
    if (const auto before = std::exchange(under_way, program_for(canvas_of(batch)).run(batch.tensors)))
      collect(*before);
  }
  if (under_way) collect(*under_way);

  std::vector<std::vector<Detection>> detections;
  for (const std::string& bytes : ranks.join(as_bytes)) {
    std::ranges::copy(
        bytes, reinterpret_cast<char*>(detections.emplace_back(bytes.size() / sizeof(Detection)).data()));
  }
  return detections;
}

Inference Detector::inference(std::span<const VocImage> images) {
  plan(images);
  return {"images", values_of(programs_), std::ssize(images), [this, images](int64_t index) {
            return Inference::Request{
                1, [this, size = images[index].size, batch = evaluation_batch(images[index], rule_)] {
                  best_detections(program_for(canvas_of(batch)).run(batch.tensors), rule_.resized(size),
                                  size);
                }};
          }};
}

std::vector<std::string> list_detections(std::span<const VocImage> images,
                                         std::span<const std::vector<Detection>> detections,
                                         const std::vector<std::string>& classes) {
  std::vector<std::string> lines;
  for (size_t index = 0; index < images.size(); ++index) {
    const std::string name =
        images[index].file.empty() ? std::to_string(index) : images[index].file.filename().string();
    for (const auto& [box, label, score] : detections[index]) {
      lines.push_back(fmt::format("{:?}\t{:?}\t{:.6g}\t{:.1f}\t{:.1f}\t{:.1f}\t{:.1f}", name,
                                  classes.at(label), score, box.left, box.top, box.right, box.bottom));
    }
  }
  return lines;
}

Image draw_detections(std::span<const VocImage> images, std::span<const std::vector<Detection>> detections,
                      const std::vector<std::string>& classes) {
  constexpr size_t kMostImages = 6;
  constexpr int64_t kColumns = 3, kSide = 512;
  constexpr double kLeastScore = 0.5;
  constexpr ImageSize kTile{kSide, kSide};
  std::vector<uint8_t> tiles;
  for (size_t index = 0; index < std::min(images.size(), kMostImages); ++index) {
    const ImageSize size = CanvasRule{kSide, kSide, 1}.resized(images[index].size);
    Image picture = picture_of(images[index], size);
    // The best are drawn last, over the others.
    for (const auto& [box, label, score] : std::views::reverse(detections[index])) {
      if (score < kLeastScore) continue;
      draw_box(picture, rescaled(box, images[index].size, size), label,
               fmt::format("{} {:.2f}", classes.at(label), score));
    }
    tiles.resize(tiles.size() + kTile.bytes());
    paste(picture, kSide, std::span(tiles).last(kTile.bytes()));
  }
  return image_grid(tiles, kTile, kColumns);
}

}  // namespace tally::faster_rcnn
