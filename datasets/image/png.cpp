#include <png.h>

#include <ostream>

#include "datasets/image/decoder.h"
#include "engine/core/error.h"
#include "engine/core/files.h"

namespace tally {
namespace {

class PngDecoder final : public ImageDecoder {
 public:
  PngDecoder()
      : png_(png_create_read_struct(
            PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, const char* message) { throw Error(message); },
            [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void read_header(ImageStream& stream) {
    require(info_ != nullptr, "libpng did not start");
    png_set_read_fn(png_, &stream, [](png_structp png, uint8_t* bytes, size_t count) {
      auto& from = *static_cast<ImageStream*>(png_get_io_ptr(png));
      for (std::span left(bytes, count); !left.empty();) left = left.subspan(from.read_some(left));
    });
    // Text, gamma and colour profiles are passed over.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
  }

  ImageSize size() const override {
    return {png_get_image_width(png_, info_), png_get_image_height(png_, info_)};
  }

  ImagePart decode(const Rectangle& wanted, ImageSize /*least*/) override {
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    Image image(size());
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < image.size.height; ++y) png_read_row(png_, image.at(0, y), nullptr);
    }
    png_read_end(png_, nullptr);
    return {std::move(image), wanted};
  }

 private:
  png_structp png_;
  png_infop info_;
};

}  // namespace

std::unique_ptr<ImageDecoder> open_png(ImageStream& stream) {
  auto decoder = std::make_unique<PngDecoder>();
  decoder->read_header(stream);
  return decoder;
}

void write_png(const std::filesystem::path& path, ImageView image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(image.size.width),
                .height = static_cast<png_uint_32>(image.size.height),
                .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::vector<char> bytes(size);
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.pixels, 0, nullptr) == 0) {
    fail("cannot write {}: {}", path.string(), std::string_view(png.message));
  }
  write_atomically(path, [&](std::ostream& stream) { stream.write(bytes.data(), size); });
}

}  // namespace tally
