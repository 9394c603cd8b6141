#include "datasets/image/image_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "datasets/image/decoder.h"
#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<ImageDecoder> open_decoder(ImageStream& stream) {
  if (stream.has(0, "\xFF\xD8\xFF")) return open_jpeg(stream);
  if (stream.has(0, "\x89PNG")) return open_png(stream);
  fail("{}", stream.size() == 0 ? "the file is empty" : "it is neither JPEG nor PNG");
}

template <class Use>
auto with_decoder(const fs::path& path, const Use& use) {
  try {
    ImageStream stream(path);
    const std::unique_ptr<ImageDecoder> decoder = open_decoder(stream);
    const auto [width, height] = decoder->size();
    require(width * height <= kMostImagePixels, "{}x{} pixels are over the limit of {} million", width,
            height, kMostImagePixels / 1'000'000);
    return use(*decoder);
  } catch (const Error& error) {
    fail("cannot read the image {}: {}", path.string(), error.what());
  }
}

}  // namespace

ImageStream::ImageStream(const fs::path& path) : file_(std::fopen(path.c_str(), "rbe"), std::fclose) {
  struct stat status{};
  if (!file_ || fstat(fileno(file_.get()), &status) != 0) fail("{}", std::strerror(errno));
  require(S_ISREG(status.st_mode), "it is not a file");
  size_ = status.st_size;
}

size_t ImageStream::read_some(std::span<uint8_t> bytes) {
  const size_t count = std::fread(bytes.data(), 1, bytes.size(), file_.get());
  if (std::ferror(file_.get()) != 0) fail("{}", std::strerror(errno));
  require(count > 0, "the file is truncated");
  return count;
}

bool ImageStream::has(int64_t offset, std::string_view bytes) const {
  std::string found(bytes.size(), '\0');
  const ssize_t count = pread(fileno(file_.get()), found.data(), found.size(), offset);
  if (count < 0) fail("{}", std::strerror(errno));
  return count == std::ssize(bytes) && found == bytes;
}

Image read_image(const fs::path& path) {
  return with_decoder(path, [](ImageDecoder& decoder) {
    return decoder.decode(whole(decoder.size()), decoder.size()).image;
  });
}

ImageSize read_image_size(const fs::path& path) {
  return with_decoder(path, [](const ImageDecoder& decoder) { return decoder.size(); });
}

ImagePart read_image_part(const fs::path& path, const std::function<Rectangle(ImageSize)>& choose,
                          ImageSize least) {
  return with_decoder(path,
                      [&](ImageDecoder& decoder) { return decoder.decode(choose(decoder.size()), least); });
}

}  // namespace tally
