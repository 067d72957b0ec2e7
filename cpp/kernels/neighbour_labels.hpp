// The effective number of labels among each row's neighbours: the local inverse Simpson's index.
#pragma once
#include "support/rows.hpp"
#include "support/threads.hpp"
#include <cmath>
#include <limits>
#include <span>
#include <utility>

namespace domainshift {

// Writes weights in proportion to exp(-rate distance) that sum to 1, at the rate that gives them
// the perplexity. If more neighbours than that tie for nearest, they share all the weight.
inline void weigh_to_perplexity(std::span<double> distances, double perplexity,
                                std::span<double> weights) {
  const auto [nearest, farthest] = std::ranges::minmax(distances);
  for (double &distance : distances)
    distance = farthest > nearest ? (distance - nearest) / (farthest - nearest) : 0;
  const Index count = std::ssize(distances);
  double rate = 4, low = 0, high = std::numeric_limits<double>::infinity(), total = 0;
  for (int step = 0; step < 100; ++step) {
    loops<double>().decay(distances.data(), count, rate, 0, weights.data());
    double first = 0, second = total = 0;
#pragma omp simd reduction(+ : total, first, second)
    for (Index j = 0; j < count; ++j) {
      total += weights[j];
      first += weights[j] * distances[j];
      second += weights[j] * distances[j] * distances[j];
    }
    const double mean = first / total, variance = second / total - mean * mean;
    const double excess = std::log(total / perplexity) + rate * mean;
    if (std::abs(excess) < 1e-10 || !(variance > 0))
      break;
    // Newton's step on the entropy, or bisection where that leaves the bracket.
    (excess > 0 ? low : high) = rate;
    const double next = std::min(rate + excess / (rate * variance), 4 * rate);
    rate = low < next && next < high ? next : (low + high) / 2;
  }
  for (double &weight : weights)
    weight /= total;
}

// The squared distance between sparse rows i and j. `row` holds row i with its zeros, and is put
// back.
template <class T> T sparse_squared_distance(const Rows<T> &x, Index i, Index j, T *row) {
  double shared = 0, rest = 0;
  for (auto [e, end] = x.entries(j); e < end; ++e) {
    const T gap = std::exchange(row[x.columns[e]], 0) - x.values[e];
    shared += gap * gap;
  }
  for (auto [e, end] = x.entries(i); e < end; ++e) {
    const T left = std::exchange(row[x.columns[e]], x.values[e]);
    rest += left * left;
  }
  return T(shared + rest);
}

// out[i, m] for row first + i of x and column m of the codes, which are below `n_codes`. Row i of
// `nearest` has one row more than is used: the row itself, or else the last.
template <class T>
void inverse_simpson(const Rows<T> &x, Index first, View<const std::int64_t> nearest,
                     View<const std::int64_t> codes, Index n_codes, double perplexity,
                     View<double> out) {
  const Index count = nearest.cols - 1;
  const Range all{0, x.cols};
  const Blocks blocks(out.rows, 64);
  using Values = std::vector<double>;
  parallel_with_state(
      blocks.count, work_per_value * out.rows * count * (x.stored() / x.rows + 8), [&] {
        return [&, own = Buffer<T>(), other = Buffer<T>(), neighbours = std::vector<Index>(count),
                distances = Values(count), weights = Values(count),
                shares = Values(n_codes)](Index block, Worker &) mutable {
          for (auto [i, end] = blocks[block]; i < end; ++i) {
            T *row = own.sized(x.cols);
            x.copy_row(first + i, all, nullptr, row);
            for (Index j = 0, from = 0; j < count; ++j, ++from) {
              from += from == j && nearest(i, from) == first + i;
              const Index neighbour = neighbours[j] = nearest(i, from);
              T square = 0;
              if (x.sparse()) {
                square = sparse_squared_distance(x, first + i, neighbour, row);
              } else {
                const T *gap = x.tile({neighbour, neighbour + 1}, all, row, other).data;
                loops<T>().add_squared_norms(gap, 0, 1, x.cols, &square);
              }
              distances[j] = std::sqrt(double(square));
            }
            weigh_to_perplexity(distances, perplexity, weights);
            for (Index m = 0; m < codes.cols; ++m) {
              for (Index j = 0; j < count; ++j)
                shares[codes(neighbours[j], m)] += weights[j];
              double simpson = 0;
              for (const Index neighbour : neighbours) {
                double &share = shares[codes(neighbour, m)];
                simpson += share * share;
                share = 0;
              }
              out(i, m) = std::max(1.0, 1 / simpson);
            }
          }
        };
      });
}
} // namespace domainshift
