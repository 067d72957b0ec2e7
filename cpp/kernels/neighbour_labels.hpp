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

// For each row, the positions of its smallest values, of which the largest comes last. The first
// wins a tie, as in `nearest`, which also sorts them and is slower for many.
template <class T> void smallest_in_rows(Input<T> values, View<std::int64_t> out) {
  const Index count = out.cols, n = values.cols, width = std::min(2 * count, n);
  const Blocks blocks(out.rows, 16);
  parallel_with_state(blocks.count, work_per_value * out.rows * (n + 64 * count), [&] {
    return [&, limits = std::vector<T>(width),
            found = std::vector<std::pair<T, Index>>()](Index block, Worker &) mutable {
      for (auto [i, end] = blocks[block]; i < end; ++i) {
        // The minima of as many groups as values are wanted bound those from above.
        const T *row = values.row(i);
        T *least = limits.data();
        std::copy_n(row, width, least);
        for (Index first = width; first < n; first += width)
          for (Index j = 0, size = std::min(width, n - first); j < size; ++j)
            least[j] = row[first + j] < least[j] ? row[first + j] : least[j];
        std::nth_element(least, least + count - 1, least + width);
        std::ranges::fill(limits,
                          std::nextafter(least[count - 1], std::numeric_limits<T>::infinity()));
        found.clear();
        for (Index first = 0; first < n; first += width)
          for (Index j = 0, size = std::min(width, n - first);
               (j += loops<T>().first_below(row + first + j, least, size - j)) < size; ++j)
            found.emplace_back(row[first + j], first + j);
        // Values that are not finite are below no limit.
        found.resize(std::max<Index>(count, std::ssize(found)),
                     {std::numeric_limits<T>::infinity(), 0});
        std::nth_element(found.begin(), found.begin() + count - 1, found.end());
        for (Index j = 0; j < count; ++j)
          out(i, j) = found[j].second;
      }
    };
  });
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
