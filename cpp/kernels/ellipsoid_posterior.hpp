// Independent normal coordinates, restricted to the ellipsoids t'A t - 2 b't + c <= 0. This is the
// posterior of a linear regression in the right basis, and no step of it reads a row of data.
#pragma once
#include "kernels/products.hpp"
#include <numbers>
#include <random>
#include <vector>

namespace domainshift {

// The standard distributions differ between C++ libraries; the engine does not.
class Random {
public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  // A standard normal number between low and high, by rejection, however far out they lie.
  double truncated_normal(double low, double high) {
    if (high <= 0 && low < high)
      return -truncated_normal(-high, -low);
    if (!(low < high))
      return low;
    if (low >= 0)
      return in_tail(low, high);
    const bool wide = high - low > 2.5;
    for (;;) {
      const double x = wide ? normal() : low + (high - low) * uniform();
      if (wide ? low <= x && x <= high : uniform() <= std::exp(-x * x / 2))
        return x;
    }
  }

private:
  double uniform() { return (double(engine_() >> 12) + 0.5) * 0x1p-52; }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  // Exponential proposals, after Robert (1995), at a rate that exceeds `low` by `lead`.
  double in_tail(double low, double high) {
    const double lead = 2 / (low + std::hypot(low, 2.0)), rate = low + lead;
    const double mass = -std::expm1(-rate * (high - low)), gap = std::max(0.0, rate - high);
    for (;;) {
      const double excess = -std::log1p(-mass * uniform()) / rate;
      if (uniform() <= std::exp((gap * gap - (excess - lead) * (excess - lead)) / 2))
        return low + excess;
    }
  }

  std::mt19937_64 engine_;
};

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

  // Gibbs sweeps of each chain. A sweep with a slot that is not negative fills that row of draws.
  void gibbs(View<double> points, const std::int64_t *seeds, const std::int64_t *kept_slots,
             Index sweeps, View<double> draws) const {
    parallel_with_state(points.rows, 2 * work(points.rows) * sweeps, [&] {
      return [&](Index c, Worker &worker) {
        Random random(seeds[c]);
        std::vector<double> slopes(count() * size()), values(count());
        for (Index s = 0; s < sweeps && !worker.cancelled(); ++s) {
          if (s % sweeps_between_refreshes == 0)
            measure(points.row(c), slopes.data(), values.data());
          sweep(points.row(c), slopes.data(), values.data(), random);
          if (kept_slots[s] >= 0)
            std::copy_n(points.row(c), size(), draws.row(kept_slots[s]) + c * size());
        }
      };
    });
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
