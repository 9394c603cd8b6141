// The format: the header's length in 8 bytes, a JSON header, then every tensor's bytes with no gaps.
#include "engine/nn/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "engine/core/error.h"
#include "engine/core/files.h"

namespace tally {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

using Json = nlohmann::json;

constexpr int64_t kLengthBytes = sizeof(uint64_t);
/// The format's own limit.
constexpr uint64_t kLongestHeader = 100'000'000;
constexpr std::string_view kMetadataKey = "__metadata__";

template <class Element>
void read_into(std::istream& stream, std::span<Element> destination) {
  stream.read(reinterpret_cast<char*>(destination.data()), std::ssize(std::as_bytes(destination)));
  require(stream.good(), "the file ends early");
}

void read_unchanged(std::istream& stream, HostTensor& tensor) { read_into(stream, std::span(tensor.bytes)); }

template <class Stored, class Held>
void read_converted(std::istream& stream, HostTensor& tensor) {
  std::vector<Stored> stored(tensor.type.count());
  read_into(stream, std::span(stored));
  std::ranges::transform(stored, tensor.elements<Held>().begin(), [](Stored value) {
    if constexpr (std::is_integral_v<Held>) {
      require(std::in_range<Held>(value), "{} does not fit in 32 bits", value);
    }
    return static_cast<Held>(value);
  });
}

struct Encoding {
  std::string_view name;
  int64_t element_bytes;
  DType dtype;
  void (*read)(std::istream&, HostTensor&);
};

/// The first of each DType is the one written.
constexpr std::array<Encoding, 7> kEncodings{{{"F32", 4, DType::f32, read_unchanged},
                                              {"BF16", 2, DType::bf16, read_unchanged},
                                              {"I32", 4, DType::i32, read_unchanged},
                                              {"U8", 1, DType::u8, read_unchanged},
                                              {"F16", 2, DType::f32, read_converted<_Float16, float>},
                                              {"F64", 8, DType::f32, read_converted<double, float>},
                                              {"I64", 8, DType::i32, read_converted<int64_t, int32_t>}}};

struct Entry {
  std::string name;
  const Encoding* encoding;
  Shape shape;
  int64_t begin, end;
};

/// Says where an error arose.
template <class Action>
auto within(const std::string& place, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", place, error.what());
  } catch (const Json::exception& error) {
    fail("{}: malformed header: {}", place, error.what());
  }
}

std::string place_of(const std::string& tensor) { return fmt::format("tensor '{}'", tensor); }

std::vector<int64_t> whole_numbers(const Json& description, const char* key) {
  const Json& list = description.at(key);
  const auto is_whole = [](const Json& item) {
    return item.is_number_unsigned() && item.get<int64_t>() >= 0;
  };
  require(list.is_array() && std::all_of(list.begin(), list.end(), is_whole),
          "{} is not a list of whole numbers", key);
  return list.get<std::vector<int64_t>>();
}

Entry parse_entry(const std::string& name, const Json& description, int64_t data_bytes) {
  const auto dtype = description.at("dtype").get<std::string>();
  const auto* encoding = std::ranges::find(kEncodings, dtype, &Encoding::name);
  require(encoding != kEncodings.end(), "dtype {} is not one of {}", dtype,
          fmt::join(kEncodings | std::views::transform(&Encoding::name), ", "));
  const Shape shape = whole_numbers(description, "shape");
  const auto offsets = whole_numbers(description, "data_offsets");
  require(offsets.size() == 2, "data_offsets is not a start and an end");
  const int64_t bytes = element_count(shape) * encoding->element_bytes;
  require(offsets[1] - offsets[0] == bytes, "{} {} takes {} bytes, but its offsets span {}", dtype, shape,
          bytes, offsets[1] - offsets[0]);
  require(offsets[1] <= data_bytes, "it ends at byte {} of {}; the file is truncated", offsets[1],
          data_bytes);
  return {name, encoding, shape, offsets[0], offsets[1]};
}

/// In the order of the data, at whose start it leaves the stream.
std::vector<Entry> read_header(std::istream& stream, int64_t file_bytes, Metadata* metadata) {
  uint64_t length = 0;
  read_into(stream, std::span(&length, 1));
  require(length <= kLongestHeader && std::cmp_less_equal(length, file_bytes - kLengthBytes),
          "truncated or not a safetensors file: it has {} bytes and claims a header of {}", file_bytes,
          length);
  std::string text(length, '\0');
  read_into(stream, std::span(text));
  const Json header = Json::parse(text);
  require(header.is_object(), "malformed header: it is not a JSON object");

  const int64_t data_bytes = file_bytes - kLengthBytes - std::ssize(text);
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() == kMetadataKey) {
      if (metadata != nullptr && !item.value().is_null()) item.value().get_to(*metadata);
      continue;
    }
    entries.push_back(
        within(place_of(item.key()), [&] { return parse_entry(item.key(), item.value(), data_bytes); }));
  }
  std::ranges::stable_sort(entries, {}, &Entry::begin);
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    require(entry.begin == covered, "{}: it starts at byte {}, but the data before it ends at {}",
            place_of(entry.name), entry.begin, covered);
    covered = entry.end;
  }
  require(covered == data_bytes, "its last {} bytes belong to no tensor", data_bytes - covered);
  return entries;
}

std::string header_for(const HostTensors& tensors, const Metadata& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const int64_t begin = std::exchange(offset, offset + tensor.type.bytes());
    header[name] = {{"dtype", std::ranges::find(kEncodings, tensor.type.dtype, &Encoding::dtype)->name},
                    {"shape", tensor.type.shape},
                    {"data_offsets", {begin, offset}}};
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), kLengthBytes), ' ');  // Aligns the data for readers that map it.
  return text;
}

/// Calls `action(stream, entries)` once the header is read and checked. Errors name the file.
template <class Action>
auto after_header(const std::filesystem::path& path, Metadata* metadata, Action action) {
  return within("cannot read " + path.string(), [&] {
    std::error_code status;
    std::ignore = std::filesystem::file_size(path, status);  // Refuses folders and pipes.
    require(!status, "{}", status.message());
    // The size is the open file's: a run may put its next checkpoint at this path at any moment.
    std::ifstream stream(path, std::ios::binary | std::ios::ate);
    if (!stream) fail("{}", std::strerror(errno));
    const int64_t file_bytes = stream.tellg();
    stream.seekg(0);
    return action(stream, read_header(stream, file_bytes, metadata));
  });
}

}  // namespace

Metadata read_safetensors_metadata(const std::filesystem::path& path) {
  Metadata metadata;
  after_header(path, &metadata, [](std::istream&, const std::vector<Entry>&) {});
  return metadata;
}

HostTensors read_safetensors(const std::filesystem::path& path, Metadata* metadata) {
  return after_header(path, metadata, [](std::istream& stream, const std::vector<Entry>& entries) {
    HostTensors tensors;
    for (const Entry& entry : entries) {
      HostTensor& tensor = tensors[entry.name] = HostTensor({entry.encoding->dtype, entry.shape});
      within(place_of(entry.name), [&] { entry.encoding->read(stream, tensor); });
    }
    return tensors;
  });
}

void write_safetensors(const std::filesystem::path& path, const HostTensors& tensors,
                       const Metadata& metadata) {
  const std::string header = header_for(tensors, metadata);
  const uint64_t length = header.size();
  write_atomically(path, [&](std::ostream& stream) {
    stream.write(reinterpret_cast<const char*>(&length), kLengthBytes) << header;
    for (const auto& [name, tensor] : tensors) {
      stream.write(reinterpret_cast<const char*>(tensor.bytes.data()), std::ssize(tensor.bytes));
    }
  });
}

}  // namespace tally
