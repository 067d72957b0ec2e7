// Independent normal coordinates, restricted to the ellipsoids t'A t - 2 b't + c <= 0. This is the
// posterior of a linear regression in the right basis, and no step of it reads a row of data.
#pragma once
#include "kernels/products.hpp"
#include "kernels/random.hpp"
#include "kernels/schedule.hpp"
#include <vector>

namespace domainshift {

struct EllipsoidPosterior {
  const double *means, *precisions;
  View<const double> quadratics; // each A, one below the other
  View<const double> linears;    // each b
  const double *constants;

  Index size() const { return linears.cols; }
  Index count() const { return linears.rows; }
  double work(Index chains) const { return 2.0 * chains * count() * size() * (size() + 32); }

  void evaluate(Input<double> points, double *energies, View<double> gradients) const {
    for (Index c = 0; c < points.rows; ++c) {
      energies[c] = 0;
      for (Index j = 0; j < size(); ++j) {
        gradients(c, j) = precisions[j] * (points(c, j) - means[j]);
        energies[c] += gradients(c, j) * (points(c, j) - means[j]) / 2;
      }
    }
  }

  void keep_feasible(Input<double> points, std::vector<Index> &chains) const {
    std::vector<double> slopes(count() * size()), values(count());
    std::erase_if(chains, [&](Index c) {
      measure(points.row(c), slopes.data(), values.data());
      return !std::all_of(values.begin(), values.end(), [](double value) { return value <= 0; });
    });
  }

  // Gibbs sweeps of each chain.
  Progress gibbs(View<double> points, const std::int64_t *seeds, const Schedule &schedule) const {
    const double total = (4 * work(points.rows) + 16000.0 * points.rows * size()) * schedule.steps;
    parallel_with_state(points.rows, total, [&] {
      return [&](Index c, Worker &worker) {
        Random random(seeds[c]);
        std::vector<double> slopes(count() * size()), values(count());
        for (Index s = 0; s < schedule.steps && !worker.cancelled(); ++s) {
          if (s % sweeps_between_refreshes == 0)
            measure(points.row(c), slopes.data(), values.data());
          sweep(points.row(c), slopes.data(), values.data(), random);
          schedule.keep(s, points, c);
        }
      };
    });
    return {double(schedule.steps), total};
  }

private:
  static constexpr Index sweeps_between_refreshes = 16;

  // slopes = A t - b, and values = the left side, for each ellipsoid
  void measure(const double *point, double *slopes, double *values) const {
    blas::gemm<double>(1, {point, 1, size(), size(), 1}, quadratics.t(), 0,
                       {slopes, 1, quadratics.rows, quadratics.rows, 1});
    for (Index e = 0; e < count(); ++e) {
      values[e] = constants[e];
      for (Index j = 0; j < size(); ++j) {
        slopes[e * size() + j] -= linears(e, j);
        values[e] += point[j] * (slopes[e * size() + j] - linears(e, j));
      }
    }
  }

  void sweep(double *point, double *slopes, double *values, Random &random) const {
    const Index n = size();
    for (Index j = 0; j < n; ++j) {
      double low = -INFINITY, high = INFINITY;
      for (Index e = 0; e < count(); ++e) {
        // The roots of a x^2 + 2 p x - room, in the forms that do not cancel.
        const double a = std::max(0.0, quadratics(e * n + j, j)), p = slopes[e * n + j];
        const double room = std::max(0.0, -values[e]);
        const double q = std::abs(p) + std::sqrt(p * p + a * room);
        if (q == 0 && a == 0)
          continue;
        const double near = q > 0 ? room / q : 0, far = a > 0 ? q / a : INFINITY;
        low = std::max(low, p > 0 ? -far : -near);
        high = std::min(high, p > 0 ? near : far);
      }
      const double scale = std::sqrt(precisions[j]), at = (point[j] - means[j]) * scale;
      const double drawn = random.truncated_normal(at + low * scale, at + high * scale);
      const double move = std::clamp((drawn - at) / scale, low, high);
      point[j] += move;
      for (Index e = 0; e < count(); ++e) {
        const double *column = quadratics.row(e * n + j);
        values[e] += move * (2 * slopes[e * n + j] + move * column[j]);
        const int only = 0;
        loops<double>().add_combination(&move, &only, 1, column, 0, n, slopes + e * n);
      }
    }
  }
};
} // namespace domainshift
