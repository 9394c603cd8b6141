#pragma once

// Warp-wide products of 16 x 16 squares. A lane holds half a row of the sums, and the factors of that half.

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int M, int N, int K, class Element, class Layout = void>
  requires(M == 16 && N == 16 && K == 16)
struct fragment {
  static constexpr int kRows = std::is_same_v<Use, matrix_b> ? 16 : 1;
  static constexpr int kColumns = std::is_same_v<Use, matrix_a> ? 16 : 8;
  float at[kRows][kColumns];

  /// Calls `visit(value, its place in the matrix)`.
  template <class Stored, class Visit>
  static void pair_with(auto& values, Stored* matrix, unsigned stride, bool by_rows, const Visit& visit) {
    if (reinterpret_cast<uintptr_t>(matrix) % 32 != 0 || stride * sizeof(Stored) % 16 != 0)
      simulated::fault("a warp's matrix is misaligned");
    __syncwarp();
    const unsigned top = kRows == 1 ? simulated::lane() / 2 : 0;
    const unsigned left = kColumns == 8 ? simulated::lane() % 2 * 8 : 0;
    for (unsigned row = top; row < top + kRows; ++row) {
      for (unsigned column = left; column < left + kColumns; ++column)
        visit(values[row - top][column - left],
              matrix[by_rows ? row * stride + column : column * stride + row]);
    }
  }
};

template <class Use, class Element, class Layout>
void load_matrix_sync(fragment<Use, 16, 16, 16, Element, Layout>& factor, const Element* matrix,
                      unsigned stride) {
  factor.pair_with(factor.at, matrix, stride, std::is_same_v<Layout, row_major>,
                   [](float& value, const Element& stored) { value = static_cast<float>(stored); });
}

using Sums = fragment<accumulator, 16, 16, 16, float>;

inline void store_matrix_sync(float* matrix, const Sums& sums, unsigned stride, layout_t layout) {
  Sums::pair_with(sums.at, matrix, stride, layout == mem_row_major,
                  [](float value, float& stored) { stored = value; });
}

inline void fill_fragment(Sums& sums, float value) {
  for (float& sum : sums.at[0]) sum = value;
}

void mma_sync(Sums& result, const auto& a, const auto& b, const Sums& addend) {
  result = addend;
  for (int deep = 0; deep < 16; ++deep) {
    for (int column = 0; column < 8; ++column) result.at[0][column] += a.at[0][deep] * b.at[deep][column];
  }
}

}  // namespace nvcuda::wmma
