#pragma once

#include <cstdio>
#include <memory>

#include "datasets/image/image_file.h"

namespace tally {

// What image_file.cpp needs from each format. Errors here give the cause alone, and the caller adds the path.
// Both libraries let their error callbacks leave by unwinding, so ours throw.

class ImageStream {
 public:
  explicit ImageStream(const std::filesystem::path& path);

  int64_t size() const { return size_; }
  /// The next bytes, at least one: the end of the file is an Error.
  size_t read_some(std::span<uint8_t> bytes);
  /// Whether the file has these bytes at that place. Does not move the stream.
  bool has(int64_t offset, std::string_view bytes) const;

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  int64_t size_ = 0;
};

/// Has read a file's header.
class ImageDecoder {
 public:
  ImageDecoder() = default;
  ImageDecoder(const ImageDecoder&) = delete;
  ImageDecoder& operator=(const ImageDecoder&) = delete;
  virtual ~ImageDecoder() = default;

  virtual ImageSize size() const = 0;
  /// Once only. See read_image_part.
  virtual ImagePart decode(const Rectangle& wanted, ImageSize least) = 0;
};

std::unique_ptr<ImageDecoder> open_jpeg(ImageStream& stream);
std::unique_ptr<ImageDecoder> open_png(ImageStream& stream);

}  // namespace tally
