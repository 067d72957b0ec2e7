// Soft minima, over the rows of y, of the costs terms[j] - 2 x_i.y_j. A squared distance has that
// form, up to a constant for each row of x.
#pragma once
#include "kernels/product_strips.hpp"
#include <cmath>
#include <cstring>
#include <limits>

namespace domainshift {

template <class T> T largest_of(const T *values, Index count) {
  // Vectors that every processor has, and so many that no maximum waits for the one before.
  typedef T Vector __attribute__((vector_size(16)));
  constexpr Index lanes = 16 / sizeof(T), ways = 8;
  Vector best[ways];
  std::fill_n(best, ways, Vector{} + values[0]);
  Index j = 0;
  for (; j + ways * lanes <= count; j += ways * lanes) {
#pragma GCC unroll 8
    for (Index k = 0; k < ways; ++k) {
      Vector next;
      std::memcpy(&next, values + j + k * lanes, sizeof next);
      best[k] = best[k] > next ? best[k] : next;
    }
  }
#pragma GCC unroll 8
  for (Index k = 1; k < ways; ++k)
    best[0] = best[0] > best[k] ? best[0] : best[k];
  T largest = values[0];
  for (Index k = 0; k < lanes; ++k)
    largest = std::max<T>(largest, +best[0][k]);
  for (; j < count; ++j)
    largest = std::max(largest, values[j]);
  return largest;
}

// The columns' terms, rounded to T once their least is taken out. A term may be infinite.
template <class T> class ColumnTerms {
public:
  explicit ColumnTerms(Index count) : halves_(count), zeros_(count) {}

  void assign(const double *terms) {
    least_ = *std::min_element(terms, terms + halves_.size());
    for (std::size_t j = 0; j < halves_.size(); ++j)
      halves_[j] = T(std::min<double>((terms[j] - least_) / 2, std::numeric_limits<T>::max() / 8));
  }

  double operator[](Index j) const { return least_ + 2.0 * halves_[j]; }

  // Turns a padded row of products into its costs less the least, which is returned.
  double to_excess_costs(T *row) const {
    const Index count = std::ssize(halves_);
    loops<T>().subtract(row, 0, 1, count, halves_.data(), row, 0);
    const T peak = largest_of(row, count);
    loops<T>().dots_to_distances(row, count, 2 * peak, zeros_.data(), 0);
    std::fill(row + count, row + padded_length(count), T(0));
    return least_ - 2.0 * peak;
  }

private:
  double least_ = 0;
  std::vector<T> halves_, zeros_;
};

template <class T> T inverse_of(double epsilon) {
  return T(std::min<double>(1 / epsilon, std::numeric_limits<T>::max()));
}

template <class T> struct SoftMinima {
  // -epsilon log sum_j exp(-cost / epsilon), for each row
  double *minima;
  // Unless null, each row's mean cost under its softmax.
  double *mean_costs = nullptr;
  // Unless null, the softmax of each row, times its mass if there are any.
  View<T> shares{};
  const double *masses = nullptr;
  // Unless null, only strips with one of these rows are done.
  const char *wanted = nullptr;
};

template <class T>
void soft_minima(const Rows<T> &x, const Rows<T> &y, const double *terms, double epsilon,
                 const SoftMinima<T> &out) {
  const Index count = y.rows, padded = padded_length(count);
  const Loops<T> &loop = loops<T>();
  const ProductStrips<T> strips(x, y);
  ColumnTerms<T> columns(count);
  columns.assign(terms);
  const std::vector<T> ones(padded, 1);
  Buffer<T> storage;
  const View<T> spare = storage.shaped(strips.lanes(), padded);
  strips.run(strips.work(), [&](Range rows, Index lane, auto &maker) {
    if (out.wanted && !std::count(out.wanted + rows.begin, out.wanted + rows.end, 1))
      return;
    const View<T> strip = maker.scratch(rows);
    maker.compute(rows, strip);
    T *weights = spare.row(lane);
    std::fill(weights + count, weights + padded, T(0));
    const auto weighted_sum = [&](const T *values) {
      T sum;
      loop.row_dots(weights, padded, 1, padded, values, 1, &sum, 1);
      return double(sum);
    };
    for (auto [i, end] = rows; i < end; ++i) {
      T *costs = strip.row(i - rows.begin);
      const double least = columns.to_excess_costs(costs);
      loop.decay(costs, count, inverse_of<T>(epsilon), 0, weights);
      const double total = weighted_sum(ones.data());
      out.minima[i] = least - epsilon * std::log(total);
      if (out.mean_costs)
        out.mean_costs[i] = least + weighted_sum(costs) / total;
      if (out.shares.data) {
        const T factor = T((out.masses ? out.masses[i] : 1) / total);
        std::transform(weights, weights + count, out.shares.row(i),
                       [=](T weight) { return factor * weight; });
      }
    }
  });
}
} // namespace domainshift
