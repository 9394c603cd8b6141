#include "engine/runtime/communicator.h"

#include <map>

namespace tally {
namespace {

auto& openers() {
  static std::map<std::string, std::unique_ptr<Communicator> (*)(Device&, Ranks&)> by_backend;
  return by_backend;
}

}  // namespace

RegisterCommunicator::RegisterCommunicator(const std::string& backend,
                                           std::unique_ptr<Communicator> (*open)(Device&, Ranks&)) {
  openers()[backend] = open;
}

std::unique_ptr<Communicator> open_communicator(Device& device, Ranks& ranks) {
  const auto opener = openers().find(device.info().backend);
  require(opener != openers().end(), "{} cannot exchange tensors between ranks", device.info().name);
  return opener->second(device, ranks);
}

}  // namespace tally
