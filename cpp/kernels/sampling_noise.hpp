// How much of the difference between two sample covariances to believe.
#pragma once
#include "kernels/products.hpp"
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>
#include <vector>

namespace domainshift {

// A difference counts from two standard errors on. This is that margin, squared.
inline constexpr double squared_margin = 4;

// The share of a difference that the non-negative garrote keeps.
inline double kept_share(double difference, double squared_threshold) {
  const double square = difference * difference;
  return square > squared_threshold ? 1 - squared_threshold / square : 0;
}

inline double median(std::vector<double> values) {
  const auto middle = values.begin() + values.size() / 2;
  std::nth_element(values.begin(), middle, values.end());
  return values.size() % 2 ? *middle : (*middle + *std::max_element(values.begin(), middle)) / 2;
}

// Shrinks log ratios of variances to what sampling cannot explain: a part that all columns share,
// and each column's own. `n` and `m` are the samples' degrees of freedom.
inline void shrink_log_ratios(std::vector<double> &ratios, double n, double m) {
  if (ratios.empty())
    return;
  constexpr double normal_mad = 0.6744897501960817;
  const double count = double(ratios.size()), gaussian = 2 * (1 / n + 1 / m);
  const double centre = median(ratios);
  std::vector<double> deviations;
  for (const double ratio : ratios)
    deviations.push_back(std::abs(ratio - centre));
  const double spread = std::pow(median(deviations) / normal_mad, 2);
  const double centre_noise = gaussian + std::numbers::pi / 2 * spread / count;
  const double shared = centre * kept_share(centre, squared_margin * centre_noise);

  // The threshold is the largest ratio expected by chance. Second moments do not show kurtosis, so
  // spread beyond the Gaussian is taken as Laplace noise, up to the kurtosis of one-hot columns.
  const double largest_normal = squared_margin + 2 * std::log(count);
  const double largest_laplace = std::pow(normal_mad * std::log2(count), 2);
  const double one_hot = std::min({count, n, m}) * gaussian / 2;
  const double excess =
      std::min(largest_laplace * std::max(spread - gaussian, 0.0), largest_normal * one_hot);
  // Spread beyond even that is real: most columns have changed, each in its own way.
  const double least = kept_share(std::sqrt(spread), gaussian + one_hot);
  for (double &ratio : ratios) {
    const double own = ratio - shared;
    ratio = shared + own * std::max(least, kept_share(own, largest_normal * gaussian + excess));
  }
}

// Factors that put the columns of all domains in one unit, in which their mean variance is 1. A
// domain's factors differ from the target's where its variances differ beyond sampling noise.
inline void column_scales(Input<double> variances, const double *degrees, Index target,
                          View<double> scales) {
  fill(scales, 1);
  for (Index k = 0; k < variances.rows; ++k) {
    if (k == target)
      continue;
    std::vector<Index> varying;
    std::vector<double> ratios;
    for (Index j = 0; j < variances.cols; ++j)
      if (variances(k, j) > 0 && variances(target, j) > 0) {
        varying.push_back(j);
        ratios.push_back(std::log(variances(target, j)) - std::log(variances(k, j)));
      }
    shrink_log_ratios(ratios, degrees[k], degrees[target]);
    for (std::size_t i = 0; i < varying.size(); ++i)
      scales(k, varying[i]) = std::exp(ratios[i] / 2);
  }
  for (Index j = 0; j < variances.cols; ++j) {
    double pooled = 0;
    for (Index k = 0; k < variances.rows; ++k)
      pooled += scales(k, j) * scales(k, j) * variances(k, j) / variances.rows;
    for (Index k = 0; pooled > 0 && k < variances.rows; ++k)
      scales(k, j) /= std::sqrt(pooled);
  }
}

// The ascending eigenvalues of a sample covariance, and its degrees of freedom.
struct SampleSpectrum {
  std::span<const double> values;
  double degrees;

  double trace() const {
    double sum = 0;
    for (const double value : values)
      sum += value;
    return sum;
  }

  // The squared spectral norm of its sampling error, to first order.
  double squared_error() const {
    return values.empty() ? 0 : 4 * trace() * values.back() / degrees;
  }
};

// The eigenvalues of C (C + ridge I)^-1, and what sampling adds to a divergence from C, for
// Gaussian rows. The deviation is that of tall samples; for wide ones it is an upper bound.
struct Smoother {
  std::vector<double> weights;
  double dimension = 0, noise, noise_deviation;

  Smoother(const SampleSpectrum &sample, double ridge) {
    double squares = 0;
    for (const double value : sample.values) {
      weights.push_back(value / (value + ridge));
      dimension += weights.back();
      squares += weights.back() * weights.back();
    }
    noise = (dimension * dimension + squares) / (sample.degrees - dimension);
    noise_deviation = 2 * squares / (sample.degrees - dimension);
  }
};

// CORAL's ridge: the spectral norm of the sampling error in the difference of two covariances. It
// falls with the noise's share of a difference that is well measured, and is infinite when noise
// explains all of it. `cosines` holds the inner products of a's eigenvectors with b's.
template <class T>
double noise_ridge(const SampleSpectrum &a, const SampleSpectrum &b, Index width,
                   Input<T> cosines) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double error = std::sqrt(a.squared_error() + b.squared_error());
  if (!(error > 0))
    return infinity;
  const Smoother of_a(a, error), of_b(b, error);
  double overlap = 0;
  for (Index i = 0; i < cosines.rows; ++i)
    for (Index j = 0; j < cosines.cols; ++j)
      overlap += double(cosines(i, j)) * cosines(i, j) *
                 (of_a.weights[i] * b.values[j] + a.values[i] * of_b.weights[j]);
  // tr(A^-1 B) + tr(B^-1 A) - 2d, with `error` on the diagonals of A and B.
  const double divergence =
      (a.trace() + b.trace() - overlap) / error - of_a.dimension - of_b.dimension;
  const double noise = of_a.noise + of_b.noise;
  const double deviation = of_a.noise_deviation + of_b.noise_deviation;
  const double belief =
      kept_share(std::max(divergence - noise, 0.0), squared_margin * deviation * deviation);
  if (belief == 0)
    return infinity;
  // Trust no greater share of the divergence than the share of directions that the rows can span.
  // The root is there because the divergence is quadratic in the difference.
  const double trusted = std::sqrt(std::min(belief, (a.degrees + b.degrees) / width));
  // The margin allows for heavy tails, whose noise is larger than the Gaussian estimate.
  return error * std::min(1.0, squared_margin * noise / divergence) / trusted;
}
} // namespace domainshift
