#pragma once

struct __nv_bfloat16 {
  unsigned short bits;

  explicit operator float() const { return __uint_as_float(static_cast<unsigned>(bits) << 16U); }
};
