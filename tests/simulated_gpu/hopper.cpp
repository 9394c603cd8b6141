#include "tests/simulated_gpu/hopper.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <vector>

#include "engine/core/error.h"
#include "kernels/cuda/runtime/libraries.h"
#include "tests/simulated_gpu/threads.h"

namespace simulated {
namespace {

constexpr int kRowBytes = 128, kRowElements = 64, kDepth = 16;

struct Barrier {
  int32_t bytes;
  uint8_t arrivals, pending;
  uint16_t uses;
};

/// What a CUtensorMap holds here. Axes run from the innermost out.
struct Map {
  const std::byte* address;
  std::array<int, 4> extents, box;
  std::array<int64_t, 4> strides;
  std::array<int, 2> lower, upper, steps;
};
static_assert(sizeof(Map) <= sizeof(CUtensorMap) && sizeof(Barrier) == sizeof(uint64_t));

/// By their descriptors, until shared memory changes or another block runs.
struct {
  const void* memory = nullptr;
  std::map<std::pair<uint64_t, uint64_t>, std::vector<float>> sums;
} products;

template <class Value>
Value& shared_at(uint32_t address) {
  return *reinterpret_cast<Value*>(static_cast<std::byte*>(dynamic_shared_memory()) + address);
}

uint16_t& swizzled(uint32_t address) { return shared_at<uint16_t>(address ^ (address / kRowBytes % 8 * 16)); }

void settle(Barrier& barrier) {
  note_progress();
  if (barrier.pending > 0 || barrier.bytes != 0) return;
  barrier.pending = barrier.arrivals;
  ++barrier.uses;
}

Map read_map(const CUtensorMap& encoded, uint32_t destination) {
  if (destination % (8 * kRowBytes) != 0) fault("a swizzled copy is misaligned");
  products.sums.clear();
  Map map{};
  std::memcpy(&map, &encoded, sizeof map);
  return map;
}

void copy_row(uint32_t destination, const Map& map, std::array<int, 4> at, uint32_t barrier) {
  if (at[0] % 8 != 0) fault("a copy starts within 16 bytes");
  for (int column = 0; column < kRowElements; ++column, ++at[0]) {
    int64_t offset = 0;
    bool inside = true;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      inside = inside && at.at(axis) >= 0 && at.at(axis) < map.extents.at(axis);
      offset += at.at(axis) * map.strides.at(axis);
    }
    swizzled(destination + 2 * column) =
        inside ? *reinterpret_cast<const uint16_t*>(map.address + offset) : 0;
  }
  shared_at<Barrier>(barrier).bytes -= kRowBytes;
}

/// An operand as [depth, length].
std::vector<float> read_operand(uint64_t descriptor, int length, bool across_depth) {
  const auto field = [&](int shift) { return static_cast<uint32_t>(descriptor >> shift & 0x3fff) * 16; };
  const uint32_t start = field(0);
  const uint32_t leading = field(16);
  const uint32_t stride = field(32);
  std::vector<float> values;
  values.reserve(size_t{kDepth} * length);
  for (int deep = 0; deep < kDepth; ++deep) {
    for (int at = 0; at < length; ++at) {
      const uint32_t offset = across_depth ? at / kRowElements * leading + deep / 8 * stride +
                                                 deep % 8 * kRowBytes + at % kRowElements * 2
                                           : at / 8 * stride + at % 8 * kRowBytes + deep * 2;
      values.push_back(std::bit_cast<float>(uint32_t{swizzled(start + offset)} << 16));
    }
  }
  return values;
}

CUresult encode(CUtensorMap* encoded, Map map, cuuint32_t rank, const cuuint64_t* extents,
                const cuuint64_t* strides) {
  map.extents.fill(1);
  map.strides = {2};
  std::copy_n(extents, rank, map.extents.begin());
  std::copy_n(strides, rank - 1, map.strides.begin() + 1);
  std::memcpy(encoded, &map, sizeof map);
  const bool is_valid =
      reinterpret_cast<uintptr_t>(map.address) % 16 == 0 && map.box[0] == kRowElements &&
      std::all_of(strides, strides + rank - 1, [](cuuint64_t stride) { return stride % 16 == 0; }) &&
      std::ranges::max(map.box) <= 256;
  return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult encode_tiled(CUtensorMap* encoded, CUtensorMapDataType, cuuint32_t rank, void* address,
                      const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                      const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
                      CUtensorMapFloatOOBfill) {
  Map map{static_cast<const std::byte*>(address)};
  std::copy_n(box, rank, map.box.begin());
  return encode(encoded, map, rank, extents, strides);
}

CUresult encode_windows(CUtensorMap* encoded, CUtensorMapDataType, cuuint32_t rank, void* address,
                        const cuuint64_t* extents, const cuuint64_t* strides, const int* lower,
                        const int* upper, cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* steps,
                        CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
                        CUtensorMapFloatOOBfill) {
  Map map{.address = static_cast<const std::byte*>(address),
          .box = {static_cast<int>(channels), static_cast<int>(pixels)},
          .lower = {lower[0], lower[1]},
          .upper = {upper[0], upper[1]}};
  std::copy_n(steps + 1, 2, map.steps.begin());
  return encode(encoded, map, rank, extents, strides);
}

}  // namespace

void init_barrier(uint32_t barrier, int arrivals) {
  shared_at<Barrier>(barrier) = {0, static_cast<uint8_t>(arrivals), static_cast<uint8_t>(arrivals), 0};
}

void arrive(uint32_t barrier, int expected_bytes) {
  auto& own = shared_at<Barrier>(barrier);
  if (own.pending-- == 0) fault("a barrier has more arrivals than it expects");
  own.bytes += expected_bytes;
  settle(own);
}

void wait(uint32_t barrier, int use) {
  while (shared_at<Barrier>(barrier).uses % 2 == use % 2) sleep();
}

void meet_warpgroup() {
  constexpr int kThreads = 128;
  static std::map<const void*, int64_t> arrivals;
  int64_t& count = arrivals[dynamic_shared_memory()];
  note_progress();
  for (const int64_t meeting = count++ / kThreads; count / kThreads == meeting;) sleep();
}

void copy_box(uint32_t destination, const CUtensorMap& encoded, int x, int y, int z, uint32_t barrier) {
  const Map map = read_map(encoded, destination);
  for (int row = 0; row < map.box[1] * map.box[2]; ++row)
    copy_row(destination + row * kRowBytes, map, {x, y + row % map.box[1], z + row / map.box[1], 0}, barrier);
  settle(shared_at<Barrier>(barrier));
}

void copy_taps(uint32_t destination, const CUtensorMap& encoded, int channel, int3 corner, int2 tap,
               uint32_t barrier) {
  const Map map = read_map(encoded, destination);
  const auto is_within = [&](int axis, int place) {
    return place >= map.lower.at(axis) && place < map.extents.at(axis + 1) + map.upper.at(axis);
  };
  if (!is_within(0, corner.x) || !is_within(1, corner.y)) fault("a window starts outside its bounding box");
  for (int row = 0; row < map.box[1]; ++row) {
    copy_row(destination + row * kRowBytes, map, {channel, corner.x + tap.x, corner.y + tap.y, corner.z},
             barrier);
    corner.x += map.steps[0];
    if (is_within(0, corner.x)) continue;
    corner.x = map.lower[0];
    corner.y += map.steps[1];
    if (!is_within(1, corner.y)) corner = {corner.x, map.lower[1], corner.z + 1};
  }
  settle(shared_at<Barrier>(barrier));
}

void multiply(float* sums, int count, uint64_t a, uint64_t b, bool a_across_depth, bool b_across_depth) {
  constexpr int kRows = 64;
  const int columns = 2 * count;
  if (std::exchange(products.memory, dynamic_shared_memory()) != dynamic_shared_memory())
    products.sums.clear();
  std::vector<float>& product = products.sums[{a, b}];
  if (product.empty()) {
    const std::vector<float> left = read_operand(a, kRows, a_across_depth);
    const std::vector<float> right = read_operand(b, columns, b_across_depth);
    product.resize(size_t{kRows} * columns);
    for (int term = 0; term < kRows * kDepth; ++term) {
      const float factor = left[term % kDepth * kRows + term / kDepth];
      for (int column = 0; column < columns; ++column)
        product[term / kDepth * columns + column] += factor * right[term % kDepth * columns + column];
    }
  }
  const unsigned thread = threadIdx.x;
  for (int at = 0; at < count; ++at)
    sums[at] += product[(thread / 32 * 16 + thread % 32 / 4 + at / 2 % 2 * 8) * columns + at / 4 * 8 +
                        thread % 4 * 2 + at % 2];
}

}  // namespace simulated

void* tally::cuda::find_symbol(Library, const char* name) {
  if (std::string_view(name) == "cuTensorMapEncodeTiled")
    return reinterpret_cast<void*>(simulated::encode_tiled);
  require(std::string_view(name) == "cuTensorMapEncodeIm2col", "the simulated GPU has no {}", name);
  return reinterpret_cast<void*>(simulated::encode_windows);
}
