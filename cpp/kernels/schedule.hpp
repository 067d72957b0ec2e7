// What a sampler does at each of some steps, and what came of them.
#pragma once
#include "support/matrix.hpp"

namespace domainshift {

struct Schedule {
  Index steps;
  const double *gains;            // how strongly each step tunes the step sizes
  const std::int64_t *kept_slots; // the row of `draws` that each step fills, or a negative number
  View<double> draws;             // draws x (chains x parameters)

  void keep(Index step, Input<double> points, Index chain) const {
    if (kept_slots[step] >= 0)
      std::copy_n(points.row(chain), points.cols,
                  draws.row(kept_slots[step]) + chain * points.cols);
  }
};

struct Progress {
  double accepted = 0; // the share of the proposals that were taken, summed over the steps
  double work = 0;     // the operations that a matrix product does in about the same time
};
} // namespace domainshift
