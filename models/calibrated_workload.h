#pragma once

#include "models/workload.h"

namespace tally {

/// A workload whose random starting weights must be fitted to its data before they are of use.
class CalibratedWorkload : public Workload {
 public:
  /// Takes the place of `load_weights` when there is no file.
  virtual void calibrate(Device& device) = 0;
};

}  // namespace tally
