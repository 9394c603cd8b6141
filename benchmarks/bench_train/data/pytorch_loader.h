#pragma once

#include "benchmarks/harness/session.h"

namespace tally {

/// Of the faster of its two forms.
struct PytorchRate {
  double images_per_second;
  std::string form;
};

/// Says why there is nothing to compare with.
struct NoPytorchSide : Error {
  using Error::Error;
};

/// PyTorch's DataLoader on the session's training images, with its size, augmentation and batch size.
PytorchRate time_pytorch_loader(const Session& session, int workers, double seconds);

}  // namespace tally
