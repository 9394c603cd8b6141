#pragma once

#include "datasets/environments/rollout.h"

namespace tally {

/// How one worker plays and learns.
struct Recipe {
  Game game;
  int64_t environments;
  /// Of each environment between two updates.
  int64_t steps;
  double discount, entropy_weight, value_weight;
  /// That its environments may use.
  int threads = 1;
  /// How many the ranks before this one have.
  int64_t environments_before = 0;

  Rollout start(Random random) const {
    return {game.open({environments, environments_before}, random, threads), environments, steps};
  }
};

}  // namespace tally
