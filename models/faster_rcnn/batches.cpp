#include "models/faster_rcnn/batches.h"

#include <algorithm>
#include <array>

#include "datasets/detection/scenes.h"
#include "datasets/shuffle.h"

namespace tally::faster_rcnn {
namespace {

/// ImageNet's mean, which the network turns into zeros.
constexpr std::array<uint8_t, kImageChannels> kPaddingColour{124, 116, 104};

/// One image's part of a tensor.
template <class Element>
std::span<Element> part_of(Batch& batch, const char* name, int64_t place) {
  HostTensor& tensor = batch.tensors.at(name);
  const int64_t count = tensor.type.count() / tensor.type.shape[0];
  return tensor.elements<Element>().subspan(place * count, count);
}

Batch empty_canvases(int64_t images, ImageSize canvas) {
  Batch batch;
  batch.tensors["images"] = HostTensor({DType::u8, {images, canvas.height, canvas.width, kImageChannels}});
  batch.tensors["sizes"] = HostTensor({DType::f32, {images, 2}});
  const std::span<uint8_t> bytes = batch.tensors["images"].elements<uint8_t>();
  for (size_t at = 0; at < bytes.size(); at += kImageChannels) std::ranges::copy(kPaddingColour, &bytes[at]);
  return batch;
}

void add_picture(Batch& batch, int64_t place, const ImageView& picture) {
  paste(picture, canvas_of(batch).width, part_of<uint8_t>(batch, "images", place));
  std::ranges::copy(std::array{picture.size.width, picture.size.height},
                    part_of<float>(batch, "sizes", place).begin());
  ++batch.units;
}

void write_boxes(std::span<const Rectangle> boxes, std::span<float> corners) {
  auto next = corners.begin();
  for (const auto& [left, top, right, bottom] : boxes)
    next = std::ranges::copy(std::array{left, top, right, bottom}, next).out;
}

/// No two keys are equal, so any implementation of top-k draws the same samples.
void write_keys(std::span<float> keys, const Random& random) {
  for (int64_t at = 0; at < std::ssize(keys); ++at) {
    const int64_t other = random.below(at, at + 1);
    keys[at] = keys[other];
    keys[other] = static_cast<float>(at + 1);
  }
}

/// Half lie around the objects, and the rest anywhere.
std::vector<Rectangle> random_proposals(int64_t count, std::span<const Rectangle> objects,
                                        const Rectangle& frame, const Random& random) {
  std::vector<Rectangle> proposals(count);
  for (int64_t at = 0; at < count; ++at) {
    const Random own = random.fork(at);
    const bool near = at % 2 == 0 && !objects.empty();
    const Rectangle& around = near ? objects[own.below(4, std::ssize(objects))] : frame;
    const auto inset = [&](uint64_t draw) { return 0.5 * own.uniform(draw) - (near ? 0.25 : 0); };
    proposals[at] = {std::max(around.left + inset(0) * around.width(), frame.left),
                     std::max(around.top + inset(1) * around.height(), frame.top),
                     std::min(around.right - inset(2) * around.width(), frame.right),
                     std::min(around.bottom - inset(3) * around.height(), frame.bottom)};
  }
  return proposals;
}

}  // namespace

ImageSize canvas_of(const Batch& batch) {
  const Shape& shape = batch.tensors.at("images").type.shape;
  return {shape[2], shape[1]};
}

Batch evaluation_batch(const VocImage& image, const CanvasRule& rule) {
  Batch batch = empty_canvases(1, rule.canvas(image.size));
  add_picture(batch, 0, picture_of(image, rule.resized(image.size)));
  return batch;
}

TrainingBatches::TrainingBatches(std::span<const VocImage> images, const CanvasRule& rule, Form form,
                                 int64_t batch_size, uint64_t seed, const Shard& shard)
    : images_(images),
      rule_(rule),
      form_(std::move(form)),
      shard_(shard),
      batch_size_(batch_size),
      random_(Random(seed).fork("batches")) {
  for (int64_t index = 0; index < std::ssize(images); ++index) {
    const ImageSize canvas = rule.canvas(images[index].size);
    const auto group = std::ranges::find(groups_, canvas, &Group::canvas);
    (group != groups_.end() ? *group : groups_.emplace_back(canvas)).members.push_back(index);
  }
  for (const Group& group : groups_)
    steps_per_epoch_ += ceil_div(std::ssize(group.members), batch_size * shard.parts());
}

std::vector<ImageSize> TrainingBatches::canvases() const {
  std::vector<ImageSize> canvases(groups_.size());
  std::ranges::transform(groups_, canvases.begin(), &Group::canvas);
  return canvases;
}

Batch TrainingBatches::make(int64_t index) const {
  const auto [step, part] = shard_.place_of(index);
  const int64_t whole = batch_size_ * shard_.parts();
  const Random epoch = random_.fork(step / steps_per_epoch_);
  int64_t first = whole * shuffled(epoch.fork("steps"), step % steps_per_epoch_, steps_per_epoch_);
  auto group = groups_.begin();
  for (; first >= std::ssize(group->members); ++group) first -= round_up(std::ssize(group->members), whole);

  Batch batch = empty_canvases(batch_size_, group->canvas);
  batch.step = step;
  batch.epoch = step / steps_per_epoch_;
  const auto add_zeros = [&](const char* name, DType dtype, Shape shape) {
    shape.insert(shape.begin(), batch_size_);
    batch.tensors[name] = HostTensor({dtype, shape});
  };
  add_zeros("boxes", DType::f32, {form_.truths, 4});
  add_zeros("classes", DType::i32, {form_.truths});
  add_zeros("anchor_keys", DType::f32, {cells_of(group->canvas).area() * kAnchorsACell});
  add_zeros("region_keys", DType::f32, {form_.training.kept + form_.truths});
  if (form_.given_proposals) add_zeros("proposals", DType::f32, {form_.training.kept, 4});

  const int64_t members = std::ssize(group->members);
  const Shard::Rows rows = shard_.rows_of(part, std::min(whole, members - first));
  for (int64_t place = 0; place < rows.count; ++place) {
    const int64_t image = group->members[shuffled(epoch.fork("images"), first + rows.first + place, members)];
    const Random own = epoch.fork(image);
    const bool mirror = own.below(0, 2) == 1;
    add_picture(batch, place, picture_of(images_[image], rule_.resized(images_[image].size), mirror));
    add_targets(batch, place, images_[image], mirror, own);
  }
  if (rows.are_borrowed) batch.count_as_empty();
  return batch;
}

void TrainingBatches::add_targets(Batch& batch, int64_t place, const VocImage& image, bool mirror,
                                  const Random& random) const {
  const ImageSize size = rule_.resized(image.size);
  std::vector<Rectangle> boxes;
  for (const VocObject& object : image.objects) {
    if (object.difficult) continue;
    part_of<int32_t>(batch, "classes", place)[boxes.size()] = object.label + 1;
    boxes.push_back(rescaled(object.box, image.size, size, mirror));
  }
  write_boxes(boxes, part_of<float>(batch, "boxes", place));
  for (const char* keys : {"anchor_keys", "region_keys"})
    write_keys(part_of<float>(batch, keys, place), random.fork(keys));
  if (form_.given_proposals) {
    write_boxes(random_proposals(form_.training.kept, boxes, whole(size), random.fork("proposals")),
                part_of<float>(batch, "proposals", place));
  }
}

}  // namespace tally::faster_rcnn
