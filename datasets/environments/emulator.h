#pragma once

#include <vector>

#include "datasets/environments/environments.h"

namespace tally {

/// A game that a child process plays: `command`, which speaks as atari.py describes. The child is killed with
/// its Environments, and must end by itself when its input closes, as that does if this process is killed.
Game emulated_game(std::vector<std::string> command, const std::string& name);

}  // namespace tally
