#pragma once

#include "engine/graph/graph.h"

// Dropout is counter-based. Each row has a random key (i32[rows]) from the host, and whether an element is
// dropped follows from its row's key and its column alone. So no mask is stored, and every device draws
// alike.

namespace tally {

struct DropoutRate {
  /// In [0, 1).
  double value = 0;

  /// Draws below this are dropped.
  uint32_t threshold() const { return static_cast<uint32_t>(value * 0x1p32); }
  /// Of what is kept.
  double scale() const { return 1 / (1 - value); }
  bool drops() const { return value > 0; }
  std::string text() const { return fmt::format("dropout {}", value); }
};

/// One place in a network that drops. At a rate of zero it has no keys.
struct Dropout {
  DropoutRate rate;
  Tensor keys;

  /// The inputs, followed by the keys if there are any.
  Tensors after(Tensors inputs) const;
};

/// keys -> u8[rows, width]: 1 where an element is kept.
extern const Op kDropoutMask;

struct DropoutMaskAttributes {
  DropoutRate rate;
  int64_t width;
  std::string text() const { return rate.text(); }
};

/// x [rows, width], keys -> dropout(relu(x)). Its attributes are a DropoutRate. Its gradient needs only its
/// result, which may overwrite x.
extern const Op kReluDropout;

/// In simple ops, with a stored mask.
Tensor dropout(Tensor x, const Dropout& site);
Tensor relu_dropout(Tensor x, const Dropout& site);

inline constexpr ValueRange kDropoutKeyRange{-1e9, 1e9};

}  // namespace tally
