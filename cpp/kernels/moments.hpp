// Means and sums of squares of groups of rows.
#pragma once
#include "support/rows.hpp"
#include "support/threads.hpp"
#include <vector>

namespace domainshift {

// The group of each row; null `codes` puts all rows in one.
struct Groups {
  const std::int64_t *codes;
  Index count;
  Index operator[](Index row) const { return codes ? codes[row] : 0; }
};

// Long sums run in lanes that are added in order at the end. Their number depends on the sizes
// alone, so the thread count cannot change a result.
inline Blocks lanes_of(Index rows, Index accumulators) {
  const Index affordable = (1 << 21) / std::max<Index>(accumulators, 1);
  return Blocks::at_most(rows, std::clamp<Index>(std::min(affordable, rows / 512), 1, 32));
}

// sums = the sum of term(x - centre) over the rows of x, down a few columns at a time.
template <class T, Index together = 8, class Term>
void sum_down_columns(View<const T> x, const double *centre, Term term, double *sums) {
  Index j = 0;
  for (; j + together <= x.cols; j += together) {
    double totals[together] = {};
    for (Index i = 0; i < x.rows; ++i)
      for (Index c = 0; c < together; ++c)
        totals[c] += term(x(i, j + c) - centre[j + c]);
    std::copy_n(totals, together, sums + j);
  }
  if constexpr (together > 1)
    if (j < x.cols)
      sum_down_columns<T, together / 2>(x.take_cols({j, x.cols}), centre + j, term, sums + j);
}

// sums[g] = the sum over group g of x - centres[g], or of its square.
template <class T>
void sum_deviations(const Rows<T> &x, Groups groups, const std::int64_t *counts,
                    Input<double> centres, bool squared, View<double> sums) {
  const Index size = groups.count * x.cols;
  const Blocks lanes = lanes_of(x.rows, size);
  std::vector<double> partial(lanes.count * size);
  std::vector<Index> stored(x.sparse() ? lanes.count * size : 0);
  const auto term = [&](double deviation) { return squared ? deviation * deviation : deviation; };
  parallel_for(lanes.count, work_per_value * x.stored(), [&](Index lane) {
    if (x.by_columns() && groups.count == 1) {
      const auto sum = [&](auto of) {
        sum_down_columns<T>(x.dense.take_rows(lanes[lane]), centres.data, of,
                            &partial[lane * size]);
      };
      return squared ? sum([](double v) { return v * v; }) : sum([](double v) { return v; });
    }
    Buffer<T> scratch;
    const auto add_deviations = loops<T>().add_deviations;
    for (auto [i, end] = lanes[lane]; i < end; ++i) {
      const Index slot = lane * size + groups[i] * x.cols;
      const double *centre = centres.row(groups[i]);
      if (!x.sparse()) {
        const T *row = x.tile({i, i + 1}, {0, x.cols}, nullptr, scratch).data;
        add_deviations(row, centre, x.cols, squared, &partial[slot]);
        continue;
      }
      for (auto [e, last] = x.entries(i); e < last; ++e) {
        partial[slot + x.columns[e]] += term(x.values[e] - centre[x.columns[e]]);
        ++stored[slot + x.columns[e]];
      }
    }
  });
  for (Index g = 0; g < groups.count; ++g)
    for (Index j = 0; j < x.cols; ++j) {
      double sum = 0;
      Index zeros = x.sparse() ? counts[g] : 0;
      for (Index slot = g * x.cols + j; slot < lanes.count * size; slot += size) {
        sum += partial[slot];
        zeros -= x.sparse() ? stored[slot] : 0;
      }
      sums(g, j) = sum + zeros * term(-centres(g, j));
    }
}

// Sums are taken about each group's first row, so a constant column has exactly its own mean.
template <class T>
void group_means(const Rows<T> &x, Groups groups, std::int64_t *counts, View<double> means) {
  std::vector<double> firsts(groups.count * x.cols);
  const View<double> first{firsts.data(), groups.count, x.cols, x.cols, 1};
  std::vector<T> row(x.cols);
  std::fill_n(counts, groups.count, 0);
  for (Index i = 0; i < x.rows; ++i)
    if (counts[groups[i]]++ == 0) {
      x.copy_row(i, {0, x.cols}, nullptr, row.data());
      std::copy(row.begin(), row.end(), first.row(groups[i]));
    }
  sum_deviations(x, groups, counts, first, false, means);
  for (Index g = 0; g < groups.count; ++g)
    for (Index j = 0; j < x.cols; ++j)
      means(g, j) = first(g, j) + means(g, j) / std::max<std::int64_t>(counts[g], 1);
}

} // namespace domainshift
