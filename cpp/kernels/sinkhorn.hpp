// Sinkhorn's iteration on the potentials of y, with those of x always the best reply to them.
//
// Potentials leave out their side's offsets. Both marginals are scaled to a mass of 1, which is the
// same as adding the best constant to one potential and taking it from the other. Unbalanced
// problems find that constant only slowly by themselves (Sejourne, Vialard and Peyre 2022).
#pragma once
#include "kernels/anderson.hpp"
#include "kernels/sinkhorn_sweep.hpp"

namespace domainshift {

struct SinkhornSettings {
  double epsilon, tolerance;
  Index most_sweeps;
  // Both sides are the same. Then the mean of a potential and its reply converges in a few steps.
  bool symmetric;
};

// `potentials` holds the start. On return, the others are as the last sweep found them from it.
struct SinkhornState {
  double *potentials, *row_minima, *column_shares;
};

// The share of the plan that each column should have, given its potential.
template <class T> class WantedShares {
public:
  explicit WantedShares(const TransportSide<T> &y)
      : log_masses(y.log_masses()), logs(log_masses), shares(y.masses, y.masses + y.rows.rows),
        y_(y) {}

  // Returns this side's part of the dual objective.
  double update(const double *potentials) {
    const Index count = y_.rows.rows;
    if (std::isinf(y_.rho))
      return std::transform_reduce(potentials, potentials + count, y_.masses, 0.0);
    for (Index j = 0; j < count; ++j)
      logs[j] = log_masses[j] - (potentials[j] + y_.offsets[j]) / y_.rho;
    const double peak = largest_of(logs.data(), count);
    for (Index j = 0; j < count; ++j)
      shares[j] = std::exp(logs[j] - peak);
    const double total = std::reduce(shares.begin(), shares.end());
    const double log_total = peak + std::log(total);
    for (Index j = 0; j < count; ++j)
      shares[j] /= total, logs[j] -= log_total;
    return -y_.rho * log_total;
  }

  const std::vector<double> log_masses;
  std::vector<double> logs, shares;

private:
  const TransportSide<T> y_;
};

// Returns the number of sweeps, and the summed error of the columns' shares.
template <class T>
std::pair<Index, double> sinkhorn(const TransportSide<T> &x, const TransportSide<T> &y,
                                  const SinkhornSettings &settings, View<T> stored,
                                  const SinkhornState &state) {
  const auto [potentials, minima, shares] = state;
  const Index n = x.rows.rows, m = y.rows.rows;
  const double epsilon = settings.epsilon, damping = 1 / (1 + epsilon / y.rho);
  const SerialBlas scope(work_per_value * n * m);
  SinkhornSweep<T> sweep(x, y.rows, epsilon, stored);
  WantedShares<T> wanted(y);
  Anderson anderson(y.masses, m, epsilon);
  std::vector<double> terms(m), log_shares(m), step(m), gradient(m);
  double least_accepted = 0;
  bool extrapolated = false;
  for (Index done = 1;; ++done) {
    stop_if_interrupted();
    for (Index j = 0; j < m; ++j)
      terms[j] = -potentials[j] - epsilon * wanted.log_masses[j];
    const double log_mass = sweep(terms.data(), minima, shares, log_shares.data());
    const double of_y = wanted.update(potentials);
    const double of_x = std::isinf(x.rho) ? std::transform_reduce(minima, minima + n, x.masses, 0.0)
                                          : -(x.rho + epsilon) * log_mass;
    double error = 0;
    for (Index j = 0; j < m; ++j)
      error += std::abs(gradient[j] = wanted.shares[j] - shares[j]);
    if (error <= settings.tolerance || done == settings.most_sweeps)
      return {done, error};
    // A plain step never lowers the dual objective.
    if (extrapolated && !(of_x + of_y >= least_accepted)) {
      anderson.retreat(potentials);
      extrapolated = false;
      continue;
    }
    const double rounding = std::numeric_limits<T>::epsilon() * epsilon +
                            1e-14 * (std::abs(of_x) + std::abs(of_y) + epsilon);
    least_accepted = of_x + of_y - rounding;
    if (settings.symmetric) {
      for (Index j = 0; j < m; ++j)
        potentials[j] = (potentials[j] + damping * minima[j] + (damping - 1) * y.offsets[j]) / 2;
      continue;
    }
    for (Index j = 0; j < m; ++j)
      step[j] = damping * epsilon * (wanted.logs[j] - log_shares[j]);
    // The last sweep could not take a bad guess back.
    extrapolated =
        anderson.advance(potentials, step.data(), gradient.data(), done + 1 < settings.most_sweeps);
  }
}
} // namespace domainshift
