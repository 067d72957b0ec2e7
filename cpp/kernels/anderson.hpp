// Anderson's acceleration of a fixed-point iteration x <- x + step(x).
#pragma once
#include "support/blas.hpp"
#include "support/simd.hpp"
#include <cmath>
#include <numeric>
#include <vector>

namespace domainshift {

class Anderson {
public:
  // `weights` are those of the coordinates in the least squares.
  Anderson(const double *weights, Index size)
      : size_(size), roots_(size), step_(size), plain_(size),
        step_changes_(storage_[0].shaped(memory, size)),
        point_changes_(storage_[1].shaped(memory, size)) {
    std::transform(weights, weights + size, roots_.begin(), [](double w) { return std::sqrt(w); });
  }

  // Moves x by its step, and with `extrapolate` further. Returns whether it went further.
  bool advance(double *x, const double *step, bool extrapolate) {
    const Index slot = (seen_ + memory - 1) % memory, count = std::min(seen_++, memory);
    double *step_change = step_changes_.row(slot), *point_change = point_changes_.row(slot);
    for (Index j = 0; j < size_; ++j) {
      const double weighted = roots_[j] * step[j];
      x[j] += step[j];
      step_change[j] = weighted - step_[j], step_[j] = weighted;
      point_change[j] = x[j] - plain_[j], plain_[j] = x[j];
    }
    double system[memory][memory], shares[memory];
    for (Index k = 0; k < count; ++k) {
      products_[slot][k] = products_[k][slot] = dot(step_changes_.row(k), step_change);
      shares[k] = -dot(step_changes_.row(k), step_.data());
    }
    if (count == 0 || !extrapolate)
      return false;
    for (Index k = 0; k < count; ++k) {
      std::copy_n(products_[k], count, system[k]);
      system[k][k] *= 1 + ridge;
    }
    const View<double> factor{system[0], count, count, memory}, solution{shares, count, 1, 1};
    if (!blas::potrf(factor))
      return false;
    blas::trsm<double>(factor, false, solution);
    blas::trsm<double>(factor, true, solution);
    constexpr int slots[memory] = {0, 1, 2, 3, 4, 5, 6, 7};
    loops<double>().add_combination(shares, slots, count, point_changes_.data, size_, size_, x);
    return true;
  }

  // Puts x where the last plain step would have, and forgets the history.
  void retreat(double *x) {
    std::copy(plain_.begin(), plain_.end(), x);
    seen_ = 0;
  }

private:
  static constexpr Index memory = 8;
  static constexpr double ridge = 1e-6;

  Index size_, seen_ = 0;
  std::vector<double> roots_, step_, plain_;
  Buffer<double> storage_[2];
  View<double> step_changes_, point_changes_;
  double products_[memory][memory];

  double dot(const double *a, const double *b) const {
    return std::transform_reduce(a, a + size_, b, 0.0);
  }
};
} // namespace domainshift
