// One step of EM for the shares of a mixture whose components are fixed.
#pragma once
#include "kernels/tile_product.hpp"
#include "support/threads.hpp"
#include <numeric>
#include <vector>

namespace domainshift {

// factors[j] = the mean over the rows of values(i, j) / (values_i . shares). A run of rows stays in
// the cache for both of its products, so that memory is read once.
template <class T> void share_factors(Input<T> values, const T *shares, double *factors) {
  constexpr Index tallest = 64, most_lanes = 16;
  const Index k = values.cols;
  const Index height = std::clamp<Index>((1 << 15) / sizeof(T) / k / 4 * 4, 16, tallest);
  // Their number depends on the sizes alone, so the thread count cannot change a result.
  const Blocks lanes(values.rows, std::max<Index>(256, values.rows / most_lanes + 1));
  std::vector<double> sums(lanes.count * k);
  parallel_with_state(lanes.count, work_per_value * values.rows * k, [&] {
    return [&, own = std::vector<T>(k)](Index lane, Worker &worker) mutable {
      T inverses[tallest];
      int numbers[tallest];
      std::iota(numbers, numbers + tallest, 0);
      for (auto [first, end] = lanes[lane]; first < end && !worker.cancelled(); first += height) {
        const Input<T> run = values.take_rows({first, std::min(first + height, end)});
        tile_product<T>(1, run, {shares, k, 1, 1, 1}, 0, {inverses, run.rows, 1, 1, 1});
        for (Index i = 0; i < run.rows; ++i)
          inverses[i] = 1 / inverses[i];
        std::ranges::fill(own, T(0));
        loops<T>().add_combination(inverses, numbers, run.rows, run.data, run.row_stride, k,
                                   own.data());
        loops<T>().add_to(own.data(), k, &sums[lane * k]);
      }
    };
  });
  for (Index lane = 1; lane < lanes.count; ++lane)
    loops<double>().add_to(&sums[lane * k], k, sums.data());
  for (Index j = 0; j < k; ++j)
    factors[j] = sums[j] / values.rows;
}
} // namespace domainshift
