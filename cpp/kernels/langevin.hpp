// Langevin steps for a density exp(-U), halved until they stay in a set, with all chains moving
// together. This is the line search of Wang et al. (2023); it puts too much mass near the edge.
//
// A model has one row of parameters for each chain, and provides:
//   void evaluate(Input<double> points, double *energies, View<double> gradients);
//   void keep_feasible(Input<double> points, std::vector<Index> &chains);
//   double work(Index chains) const;
#pragma once
#include "kernels/schedule.hpp"
#include "support/threads.hpp"
#include <cmath>
#include <numeric>
#include <vector>

namespace domainshift {

// `scales` multiplies the moves of each parameter. `normals` has a row for each step; the caller
// draws them, so threads cannot change them.
template <class Model>
Progress langevin(Model &model, const double *scales, View<double> points, double &step_size,
                  Input<float> normals, const Schedule &schedule) {
  constexpr int most_halvings = 10;
  constexpr double wanted = 0.8;
  const SerialBlas scope(model.work(points.rows) * schedule.steps);
  Buffer<double> buffers[2];
  const View<double> gradients = buffers[0].shaped(points.rows, points.cols);
  const View<double> proposals = buffers[1].shaped(points.rows, points.cols);
  std::vector<double> energies(points.rows);
  std::vector<Index> waiting, feasible;
  Progress progress;
  for (Index step = 0; step < schedule.steps; ++step) {
    stop_if_interrupted();
    model.evaluate(points, energies.data(), gradients);
    const double spread = std::sqrt(2 * step_size);
    assign(proposals, [&](Index c, Index j) {
      const double noise = spread * normals(step, c * points.cols + j);
      return points(c, j) + scales[j] * (noise - step_size * scales[j] * gradients(c, j));
    });
    waiting.resize(points.rows);
    std::iota(waiting.begin(), waiting.end(), 0);
    double full_steps = 0;
    for (int halvings = 0; halvings <= most_halvings && !waiting.empty(); ++halvings) {
      progress.work += model.work(Index(waiting.size()));
      model.keep_feasible(proposals, feasible = waiting);
      if (halvings == 0)
        full_steps = double(feasible.size()) / points.rows;
      for (const Index c : feasible) {
        std::copy_n(proposals.row(c), points.cols, points.row(c));
        std::erase(waiting, c);
      }
      for (const Index c : waiting)
        for (Index j = 0; j < points.cols; ++j)
          proposals(c, j) = (points(c, j) + proposals(c, j)) / 2;
    }
    progress.accepted += full_steps;
    step_size *= std::exp(schedule.gains[step] * (full_steps - wanted));
    step_size = std::clamp(step_size, 1e-14, 0.5);
    for (Index c = 0; c < points.rows; ++c)
      schedule.keep(step, points, c);
  }
  return progress;
}
} // namespace domainshift
