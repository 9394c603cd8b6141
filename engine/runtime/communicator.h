#pragma once

#include "engine/runtime/device.h"
#include "engine/runtime/ranks.h"

namespace tally {

/// Runs collectives on a device's memory, in the order of their starts, while the device's queue goes on.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual std::string library() const = 0;

  /// Begins once the queue has come this far. A slot is any small number that is not in use.
  virtual void start(Device& device, int slot, Collective collective) = 0;
  /// What the queue gets from now on waits for that slot's collective.
  virtual void finish(Device& device, int slot) = 0;

  /// Since it was made: how long collectives were under way, and how long the queue stood waiting for them.
  struct Totals {
    double seconds = 0, exposed_seconds = 0;
  };
  /// The device must be idle.
  virtual Totals totals() = 0;
};

/// MPI on the host, NCCL on a GPU. The ranks must outlive it.
std::unique_ptr<Communicator> open_communicator(Device& device, Ranks& ranks);

/// A back end has a static one.
struct RegisterCommunicator {
  RegisterCommunicator(const std::string& backend, std::unique_ptr<Communicator> (*open)(Device&, Ranks&));
};

}  // namespace tally
