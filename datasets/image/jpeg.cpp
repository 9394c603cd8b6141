#include <algorithm>
#include <array>
#include <cmath>

#include "datasets/image/decoder.h"
#include "engine/core/error.h"

// These need <cstdio> before them, and each other in this order.
#include <jpeglib.h>

#include <jerror.h>

namespace tally {
namespace {

constexpr int64_t kHeaderChunkBytes = 4 << 10;
// The library's fast Huffman decoder runs only while several kilobytes are left in the chunk.
constexpr int64_t kChunkBytes = 256 << 10;
constexpr int64_t kCmykChannels = 4;

[[noreturn]] void throw_message(j_common_ptr info) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  info->err->format_message(info, text.data());
  throw Error(text.data());
}

/// After these warnings the library would make pixels up. The others, such as stray bytes, do no harm.
void throw_if_pixels_are_lost(j_common_ptr info, int /*level*/) {
  const int code = info->err->msg_code;
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_ARITH_BAD_CODE ||
      code == JWRN_MUST_RESYNC) {
    throw_message(info);
  }
}

/// Feeds the library from a stream.
class Source : public jpeg_source_mgr {
 public:
  explicit Source(ImageStream& stream) : jpeg_source_mgr{}, stream_(stream) {
    init_source = term_source = [](j_decompress_ptr) {};
    resync_to_restart = jpeg_resync_to_restart;
    fill_input_buffer = [](j_decompress_ptr info) -> boolean {
      static_cast<Source*>(info->src)->fill();
      return TRUE;
    };
    skip_input_data = [](j_decompress_ptr info, long count) {
      static_cast<Source*>(info->src)->skip(std::max(count, 0L));
    };
  }

  /// A file that was cut short does not.
  bool ends_with_end_marker() const { return stream_.has(stream_.size() - 2, "\xFF\xD9"); }

 private:
  void fill() {
    const int64_t wanted = std::min(stream_.size(), chunk_ ? kChunkBytes : kHeaderChunkBytes);
    chunk_ = std::make_unique_for_overwrite<uint8_t[]>(wanted);
    bytes_in_buffer = stream_.read_some({chunk_.get(), static_cast<size_t>(wanted)});
    next_input_byte = chunk_.get();
  }

  void skip(size_t count) {
    for (; count > bytes_in_buffer; fill()) count -= bytes_in_buffer;
    next_input_byte += count;
    bytes_in_buffer -= count;
  }

  ImageStream& stream_;
  std::unique_ptr<uint8_t[]> chunk_;
};

struct Span {
  JDIMENSION first, count;
};

/// The pixels that resizing `from` to `to` down to `least` reads, and two more, since the colours at the edge
/// of a cropped row are not interpolated.
Span with_margin(double from, double to, int64_t least, JDIMENSION limit) {
  const double margin = (to - from) / static_cast<double>(least) + 2;
  const auto first = static_cast<JDIMENSION>(std::max(from - margin, 0.0));
  return {first, static_cast<JDIMENSION>(std::min<double>(std::ceil(to + margin), limit)) - first};
}

/// Inks are stored inverted, as Adobe's programs write them.
void cmyk_to_rgb(std::span<const uint8_t> inks, uint8_t* rgb) {
  for (size_t pixel = 0; pixel < inks.size(); pixel += kCmykChannels) {
    for (int64_t channel = 0; channel < kImageChannels; ++channel) {
      *rgb++ = (inks[pixel + channel] * inks[pixel + 3] + 127) / 255;
    }
  }
}

class JpegDecoder final : public ImageDecoder {
 public:
  explicit JpegDecoder(ImageStream& stream) : source_(stream) {
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = throw_message;
    errors_.emit_message = throw_if_pixels_are_lost;
    jpeg_create_decompress(&info_);
    info_.src = &source_;
  }
  ~JpegDecoder() override { jpeg_destroy_decompress(&info_); }

  void read_header() {
    jpeg_read_header(&info_, TRUE);
    require(info_.data_precision == 8, "it has {} bits a sample, and only JPEGs of 8 are read",
            info_.data_precision);
  }

  ImageSize size() const override { return {info_.image_width, info_.image_height}; }

  ImagePart decode(const Rectangle& wanted, ImageSize least) override {
    // Of the library's scales, only the powers of two have SIMD code.
    const double spare = std::min(wanted.width() / least.width, wanted.height() / least.height);
    const double reduction = std::exp2(std::clamp(std::floor(std::log2(spare)), 0.0, 3.0));
    info_.scale_num = 1;
    info_.scale_denom = static_cast<unsigned>(reduction);
    info_.out_color_space = info_.num_components == kCmykChannels ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&info_);

    const Rectangle part{wanted.left / reduction, wanted.top / reduction, wanted.right / reduction,
                         wanted.bottom / reduction};
    Span columns = with_margin(part.left, part.right, least.width, info_.output_width);
    Span rows = with_margin(part.top, part.bottom, least.height, info_.output_height);
    // Only by decoding to the last row can a truncated file be told from one with bytes after its end.
    if (!source_.ends_with_end_marker()) rows.count = info_.output_height - rows.first;
    jpeg_crop_scanline(&info_, &columns.first, &columns.count);
    if (rows.first > 0) jpeg_skip_scanlines(&info_, rows.first);
    return {read_rows({columns.count, rows.count}),
            {part.left - columns.first, part.top - rows.first, part.right - columns.first,
             part.bottom - rows.first}};
  }

 private:
  Image read_rows(ImageSize size) {
    Image image(size);
    std::vector<uint8_t> inks(info_.out_color_space == JCS_CMYK ? size.width * kCmykChannels : 0);
    for (int64_t y = 0; y < size.height; ++y) {
      uint8_t* row = inks.empty() ? image.at(0, y) : inks.data();
      jpeg_read_scanlines(&info_, &row, 1);
      cmyk_to_rgb(inks, image.at(0, y));
    }
    return image;
  }

  Source source_;
  jpeg_error_mgr errors_{};
  jpeg_decompress_struct info_{};
};

}  // namespace

std::unique_ptr<ImageDecoder> open_jpeg(ImageStream& stream) {
  auto decoder = std::make_unique<JpegDecoder>(stream);
  decoder->read_header();
  return decoder;
}

}  // namespace tally
