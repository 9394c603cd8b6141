#pragma once

#include <filesystem>
#include <string>

#include "datasets/image/image.h"

namespace tally {

struct VocObject {
  /// Inside the image and never empty. VOC counts pixels from 1 and includes both ends, so its xmin to xmax
  /// is xmin - 1 to xmax here, and the plain width and height are those of VOC's own evaluation.
  Rectangle box;
  /// A place in VocData::classes, from 0: there is no background class.
  int32_t label = 0;
  bool difficult = false;
};

struct VocImage {
  std::filesystem::path file;
  /// From the image's own header.
  ImageSize size;
  /// May be empty.
  std::vector<VocObject> objects;
};

struct VocData {
  /// Every name in the annotations, sorted.
  std::vector<std::string> classes;
  /// `train` is never empty. Where the data has one held-out split, it is both `valid` and `test`.
  std::vector<VocImage> train, valid, test;
  int64_t dropped_boxes = 0, clamped_boxes = 0, images_without_objects = 0;
  /// Facts for the user: those counts, and where the splits came from.
  std::vector<std::string> notes;
};

struct VocOptions {
  /// Lists in ImageSets/Main, without ".txt". By default "train", "val" and "test", where they exist;
  /// "trainval" is trained on when there is no "train".
  std::string train, valid, test;
  /// As in ImageDataOptions, for a folder without ImageSets.
  double holdout = 0.1;
  uint64_t holdout_seed = 0;
};

/// `folder` holds Annotations and JPEGImages, or images with their XML files beside them.
VocData read_voc(const std::filesystem::path& folder, const VocOptions& options = {});

}  // namespace tally
