// Dropout's random numbers, written once for integers on the host and the GPU and for SIMD vectors of them.
// It is included as formulas.inc is. `Bits` holds unsigned 32-bit numbers.

/// An element is kept when this is at least the rate's threshold. Two rounds of multiplying and shifting
/// leave the upper bits, which decide that, well mixed.
template <class Bits>
TALLY_FORMULA Bits dropout_draw(Bits row_key, Bits column) {
  Bits x = row_key + column * Bits(0x9e3779b9U);
  x = (x ^ (x >> 16U)) * Bits(0x21f0aaadU);
  return (x ^ (x >> 15U)) * Bits(0x735a2d97U);
}
