// Data sets that keep many small images in one file. They are read into memory as they are stored.
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "datasets/image/listing.h"
#include "datasets/image/sources.h"
#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostGibibytes = 4;

/// Each image is one plane of grey, or a plane each of red, green and blue.
struct PackedImages final : ImageSet {
  int64_t image_bytes() const { return shape.width * shape.height * planes; }
  int64_t size() const override { return std::ssize(pixels) / image_bytes(); }
  int32_t label(int64_t index) const override { return labels.empty() ? 0 : labels[index]; }
  std::string name(int64_t index) const override { return fmt::format("{}#{}", origin, index); }

  void load(int64_t index, const ImageTransform& transform, const Random& random,
            std::span<uint8_t> out) const override {
    const int64_t area = shape.width * shape.height;
    Image image(shape);
    uint8_t* rgb = image.pixels.data();
    for (int64_t channel = 0; channel < kImageChannels; ++channel) {
      const uint8_t* plane = &pixels[index * image_bytes() + channel % planes * area];
      for (int64_t place = 0; place < area; ++place) rgb[place * kImageChannels + channel] = plane[place];
    }
    transform.apply(image, random, out);
  }

  std::string origin;
  ImageSize shape;
  int64_t planes = 1;
  std::vector<uint8_t> pixels, labels;
};

/// A plain or gzip file.
class ByteReader {
 public:
  explicit ByteReader(const fs::path& path) : name_(path), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) fail("cannot open {}: {}", name_, std::strerror(errno));
  }

  /// Memory is touched only as data arrives, so a header that promises too much costs nothing.
  void append_to(std::vector<uint8_t>& bytes, int64_t count) {
    constexpr int64_t kChunkBytes = 1 << 20;
    for (int64_t left = count; left > 0; left -= kChunkBytes) {
      const int chunk = std::min(left, kChunkBytes);
      bytes.resize(bytes.size() + chunk);
      const bool complete = gzread(file_.get(), &bytes[bytes.size() - chunk], chunk) == chunk;
      check();
      require(complete, "cannot read {}: the file is truncated", name_);
    }
  }

  bool at_end() {
    const int next = gzgetc(file_.get());
    check();
    return next < 0 || gzungetc(next, file_.get()) < 0;
  }

 private:
  void check() {
    int status = Z_OK;
    const char* message = gzerror(file_.get(), &status);
    require(status == Z_OK, "cannot read {}", message);  // zlib's message starts with the path.
  }

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

std::optional<fs::path> first_file(const fs::path& folder, const std::vector<std::string>& names) {
  std::error_code unreadable;  // Whoever lists the folder next says why.
  for (const std::string& name : names) {
    for (const char* suffix : {"", ".gz"}) {
      fs::path path = folder / (name + suffix);
      if (fs::is_regular_file(path, unreadable)) return path;
    }
  }
  return std::nullopt;
}

void require_within_limit(double bytes, const fs::path& path) {
  require(bytes <= kMostGibibytes << 30, "{} holds more than the limit of {} GiB", path.string(),
          kMostGibibytes);
}

std::vector<std::string> numbered_classes(int count) {
  std::vector<std::string> classes(count);
  for (int label = 0; label < count; ++label) classes[label] = std::to_string(label);
  return classes;
}

constexpr int kCifarClasses = 10;

std::shared_ptr<PackedImages> read_cifar_files(const std::vector<fs::path>& files, const fs::path& origin) {
  auto images = std::make_shared<PackedImages>();
  images->origin = origin;
  images->shape = {32, 32};
  images->planes = kImageChannels;
  double bytes = 0;
  for (const fs::path& file : files) require_within_limit(bytes += fs::file_size(file), file);
  images->pixels.reserve(static_cast<size_t>(bytes));
  for (const fs::path& file : files) {
    ByteReader reader(file);
    do {
      reader.append_to(images->labels, 1);
      reader.append_to(images->pixels, images->image_bytes());
      if (images->labels.back() >= kCifarClasses) {
        fail("{} is not in CIFAR-10's binary format: it has the label {}", file.string(),
             images->labels.back());
      }
    } while (!reader.at_end());
  }
  return images;
}

std::optional<ImageData> read_cifar(const fs::path& folder, bool labelled) {
  constexpr size_t kTrainingFiles = 5;
  std::error_code unreadable;
  std::vector<fs::path> files;
  for (size_t number = 1; number <= kTrainingFiles; ++number) {
    const fs::path file = folder / fmt::format("data_batch_{}.bin", number);
    if (fs::exists(file, unreadable)) files.push_back(file);
  }
  if (files.empty()) return std::nullopt;
  const std::shared_ptr<PackedImages> train = read_cifar_files(files, folder / "data_batch_*.bin");
  ImageData data{.train = train};
  if (files.size() < kTrainingFiles) {
    data.notes.push_back(fmt::format("only {} of CIFAR-10's five training files are there", files.size()));
  }
  if (!labelled) {
    train->labels.clear();
    return data;
  }
  const fs::path test = folder / "test_batch.bin", names = folder / "batches.meta.txt";
  if (fs::exists(test)) data.test = read_cifar_files({test}, test);
  data.classes = fs::exists(names) ? read_names(names) : numbered_classes(kCifarClasses);
  require(data.classes.size() == kCifarClasses, "{} names {} classes, not {}", names.string(),
          data.classes.size(), kCifarClasses);
  return data;
}

/// Fills `values` and gives the array's sizes.
std::vector<int64_t> read_idx_array(const fs::path& path, uint8_t rank, std::vector<uint8_t>& values) {
  constexpr uint8_t kUnsignedBytes = 8;
  ByteReader reader(path);
  std::vector<uint8_t> header;
  reader.append_to(header, 4);
  require(header == std::vector<uint8_t>{0, 0, kUnsignedBytes, rank},
          "{} is not an IDX file of bytes with {} axes", path.string(), rank);
  std::vector<int64_t> sizes(rank);
  double count = 1;
  for (int64_t& size : sizes) {
    header.clear();
    reader.append_to(header, 4);
    for (const uint8_t byte : header) size = size * 256 + byte;
    count *= size;
  }
  require(count > 0, "{} is empty", path.string());
  require_within_limit(count, path);
  values.reserve(static_cast<size_t>(count));
  reader.append_to(values, static_cast<int64_t>(count));
  require(reader.at_end(), "{} is longer than its header says", path.string());
  return sizes;
}

std::shared_ptr<PackedImages> read_idx_split(const fs::path& folder, const std::string& split,
                                             bool labelled) {
  const auto file = first_file(folder, {split + "-images-idx3-ubyte", split + "-images.idx3-ubyte"});
  if (!file) return nullptr;
  auto images = std::make_shared<PackedImages>();
  images->origin = *file;
  const std::vector<int64_t> sizes = read_idx_array(*file, 3, images->pixels);
  images->shape = {sizes[2], sizes[1]};
  if (!labelled) return images;
  const auto labels = first_file(folder, {split + "-labels-idx1-ubyte", split + "-labels.idx1-ubyte"});
  require(labels.has_value(), "{} has no {}-labels-idx1-ubyte beside it", file->string(), split);
  const int64_t count = read_idx_array(*labels, 1, images->labels).front();
  require(count == images->size(), "{} has {} labels for the {} images of {}", labels->string(), count,
          images->size(), file->string());
  return images;
}

std::optional<ImageData> read_idx(const fs::path& folder, bool labelled) {
  const std::shared_ptr<PackedImages> train = read_idx_split(folder, "train", labelled);
  if (!train) return std::nullopt;
  if (!labelled) return ImageData{.train = train};
  const std::shared_ptr<PackedImages> test = read_idx_split(folder, "t10k", labelled);
  const int last = std::max<int>(std::ranges::max(train->labels), test ? std::ranges::max(test->labels) : 0);
  return ImageData{.classes = numbered_classes(last + 1), .train = train, .test = test};
}

}  // namespace

std::optional<ImageData> read_packed_images(const fs::path& folder, bool labelled) {
  // The second is where CIFAR-10's archive unpacks to.
  for (const fs::path& place : {folder, folder / "cifar-10-batches-bin"}) {
    if (std::optional<ImageData> data = read_cifar(place, labelled)) return data;
  }
  return read_idx(folder, labelled);
}

}  // namespace tally
