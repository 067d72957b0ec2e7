// Anderson's acceleration of a fixed-point iteration x <- x + step(x) that climbs a concave
// function.
#pragma once
#include "support/blas.hpp"
#include "support/simd.hpp"
#include <cmath>
#include <numeric>
#include <vector>

namespace domainshift {

class Anderson {
public:
  // `weights` are those of the coordinates in the least squares. Over a distance of `unit`, the
  // steps are roughly linear in x.
  Anderson(const double *weights, Index size, double unit)
      : size_(size), unit_(unit), reach_(4 * unit), roots_(size), step_(size), plain_(size),
        jump_(size), step_changes_(storage_[0].shaped(memory, size)),
        point_changes_(storage_[1].shaped(memory, size)) {
    std::transform(weights, weights + size, roots_.begin(), [](double w) { return std::sqrt(w); });
  }

  // Moves x by its step, and with `extrapolate` further. Returns whether it went further.
  bool advance(double *x, const double *step, const double *gradient, bool extrapolate) {
    const Index slot = (seen_ + memory - 1) % memory, count = std::min(seen_++, memory);
    double *step_change = step_changes_.row(slot), *point_change = point_changes_.row(slot);
    for (Index j = 0; j < size_; ++j) {
      const double weighted = roots_[j] * step[j];
      x[j] += step[j];
      step_change[j] = weighted - step_[j], step_[j] = weighted;
      point_change[j] = x[j] - plain_[j], plain_[j] = x[j];
    }
    for (Index k = 0; k < count; ++k)
      products_[slot][k] = products_[k][slot] = dot(step_changes_.row(k), step_change);
    if (count == 0 || !extrapolate)
      return false;
    // On a long even slope, as between far clusters of nearly the right mass, the changes say
    // nothing of where it ends. Gathering speed crosses it in a few steps.
    const bool is_even = products_[slot][slot] < even_slope * dot(step_.data(), step_.data());
    if (is_even || !fit_jump(count) || dot(gradient, jump_.data()) + dot(gradient, step) <= 0)
      for (Index j = 0; j < size_; ++j)
        jump_[j] = 2 * point_change[j];
    double longest = 0;
    for (const double part : jump_)
      longest = std::max(longest, std::abs(part));
    const double share = longest > reach_ ? reach_ / longest : 1;
    for (Index j = 0; j < size_; ++j)
      x[j] += share * jump_[j];
    reach_ *= share < 1 ? 2 : 1;
    return true;
  }

  // Puts x where the last plain step would have, and forgets the history.
  void retreat(double *x) {
    std::copy(plain_.begin(), plain_.end(), x);
    seen_ = 0;
    reach_ = std::max(unit_, reach_ / 8);
  }

private:
  static constexpr Index memory = 8;
  static constexpr double ridge = 1e-6, even_slope = 1e-4;

  Index size_, seen_ = 0;
  // No coordinate jumps further than `reach_` beyond the plain step.
  double unit_, reach_;
  std::vector<double> roots_, step_, plain_, jump_;
  Buffer<double> storage_[2];
  View<double> step_changes_, point_changes_;
  double products_[memory][memory];

  double dot(const double *a, const double *b) const {
    return std::transform_reduce(a, a + size_, b, 0.0);
  }

  // The combination of past changes that best cancels the step. False if they are dependent.
  bool fit_jump(Index count) {
    double system[memory][memory], shares[memory];
    for (Index k = 0; k < count; ++k) {
      std::copy_n(products_[k], count, system[k]);
      system[k][k] *= 1 + ridge;
      shares[k] = -dot(step_changes_.row(k), step_.data());
    }
    const View<double> factor{system[0], count, count, memory}, solution{shares, count, 1, 1};
    if (!blas::potrf(factor))
      return false;
    blas::trsm<double>(factor, false, solution);
    blas::trsm<double>(factor, true, solution);
    constexpr int slots[memory] = {0, 1, 2, 3, 4, 5, 6, 7};
    std::fill(jump_.begin(), jump_.end(), 0.0);
    loops<double>().add_combination(shares, slots, count, point_changes_.data, size_, size_,
                                    jump_.data());
    return true;
  }
};
} // namespace domainshift
