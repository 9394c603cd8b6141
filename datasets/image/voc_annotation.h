#pragma once

#include <filesystem>
#include <string>

#include "datasets/image/image.h"

namespace tally {

/// One of Pascal VOC's XML files, as it is written.
struct VocAnnotation {
  struct Object {
    std::string name;
    /// Corners in order, counted from 1.
    Rectangle corners;
    bool difficult = false;
  };

  std::filesystem::path path;
  std::string image_name;
  /// Zeros where the file gives none.
  double width = 0, height = 0;
  std::vector<Object> objects;
};

/// Every Error names the file.
VocAnnotation read_voc_annotation(const std::filesystem::path& path);

}  // namespace tally
