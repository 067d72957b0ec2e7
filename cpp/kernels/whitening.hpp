// Powers of a covariance plus a ridge, from its eigenvalues and eigenvectors.
#pragma once
#include "kernels/products.hpp"
#include <limits>
#include <numeric>
#include <span>
#include <vector>

namespace domainshift {

// (C + ridge I)^exponent = identity I + vectors' diag(weights) vectors. Without a ridge, the
// directions in which C is zero to rounding are dropped, as in a pseudo-inverse.
struct Power {
  double identity;
  std::vector<double> weights;

  Power(std::span<const double> values, Index width, double ridge, double exponent) {
    const double largest = values.empty() ? 0 : *std::max_element(values.begin(), values.end());
    const double rounding = largest * width * std::numeric_limits<double>::epsilon();
    identity = ridge > 0 && std::ssize(values) < width ? std::pow(ridge, exponent) : 0;
    for (const double value : values) {
      const double shifted = (value > rounding ? value : 0) + ridge;
      weights.push_back((shifted > 0 ? std::pow(shifted, exponent) : 0) - identity);
    }
  }
};

// The d x d matrix of a power. Its weights all have one sign, so it is a rank update.
inline void power_matrix(const Power &power, Input<double> vectors, View<double> out) {
  Buffer<double> storage;
  const View<double> scaled = storage.shaped(vectors.rows, vectors.cols);
  const SerialBlas scope(double(out.rows) * out.rows * scaled.rows);
  const double sum = std::accumulate(power.weights.begin(), power.weights.end(), 0.0);
  for_each_row(scaled.rows, scaled.cols, [&](Index k) {
    const double root = std::sqrt(std::abs(power.weights[k]));
    for (Index j = 0; j < scaled.cols; ++j)
      scaled.row(k)[j] = root * vectors.row(k)[j];
  });
  rank_update<double>(sum < 0 ? -1 : 1, scaled.t(), 0, out);
  mirror_lower(out);
  for (Index j = 0; j < out.rows; ++j)
    out(j, j) += power.identity;
}

// Multiplies rows by a power in place, without its d x d matrix.
template <class T> void apply_power(const Power &power, Input<T> vectors, View<T> rows) {
  Buffer<T> storage;
  const Blocks batches(rows.rows, 4 * product_tile);
  for (Index batch = 0; batch < batches.count; ++batch) {
    const View<T> part = rows.take_rows(batches[batch]);
    const View<T> inner = storage.shaped(part.rows, vectors.rows);
    multiply<T>(1, part, vectors.t(), 0, inner);
    for_each_row(inner.rows, inner.cols, [&](Index i) {
      for (Index k = 0; k < inner.cols; ++k)
        inner.row(i)[k] *= T(power.weights[k]);
    });
    multiply<T>(1, inner, vectors, power.identity, part);
  }
}
} // namespace domainshift
