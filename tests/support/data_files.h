#pragma once

#include "datasets/image/image_file.h"
#include "tests/datasets/image/fixtures.h"

// The least that each reader takes as one good file.

namespace tally::test {

/// A second of silence.
inline std::string silent_wave() {
  using namespace std::string_literals;
  return "RIFF\x24\x7d\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x80\x3e\0\0\0\x7d\0\0\2\0\x10\0data\0\x7d\0\0"s +
         std::string(32000, '\0');
}

/// 64 pixels a side.
inline std::string noise_png() {
  const ScratchFolder folder;
  write_png(folder / "noise.png", noise_image({64, 64}, 1));
  return read_file(folder / "noise.png");
}

inline std::string voc_annotation(int side = 64) {
  const std::string size = std::to_string(side);
  return "<annotation><size><width>" + size + "</width><height>" + size +
         "</height></size><object><name>cat</name><bndbox><xmin>5</xmin><ymin>5</ymin><xmax>40</xmax>"
         "<ymax>40</ymax></bndbox></object></annotation>";
}

}  // namespace tally::test
