// Means, sums of squares and centred scatter matrices of groups of rows.
#pragma once
#include "kernels/products.hpp"
#include <numeric>
#include <span>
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

// Some rows of the data: those listed, or all when the list is null.
struct Selection {
  const Index *listed;
  Index count;
  Index operator[](Index position) const { return listed ? listed[position] : position; }
};

// The lower triangle of the sum of (x_i - centres[g])(x_i - centres[g])', by BLAS on packed blocks
// that are added up in float64.
template <class T, class Out>
void dense_scatter(const Rows<T> &x, Selection chosen, Groups groups, Input<T> centres,
                   View<Out> out) {
  const Index d = x.cols;
  const Blocks lanes = lanes_of(chosen.count, d * d);
  const LowerTiling tiles(d, lanes.count > 3 ? 512 : triangle_tile(d));
  const Index height = std::clamp<Index>(d, 256, 512);
  std::vector<double> partial(lanes.count > 1 ? lanes.count * d * d : 0);
  const auto sums_of = [&](Index lane) { return View<double>{&partial[lane * d * d], d, d, d, 1}; };
  const double work = chosen.count * (double(d) * d + 2 * work_per_value * d);
  parallel_with_state(lanes.count * tiles.count(), work, [&] {
    return [&, left = Buffer<T>(), right = Buffer<T>(), product = Buffer<T>(),
            total = Buffer<double>()](Index task, Worker &worker) mutable {
      const Index lane = task % lanes.count;
      const auto [rows, cols] = tiles[tiles.count() - 1 - task / lanes.count];
      const View<double> sums = lanes.count > 1 ? sums_of(lane).block(rows, cols)
                                                : total.shaped(rows.size(), cols.size());
      fill(sums, 0);
      for (auto [start, end] = lanes[lane]; start < end && !worker.cancelled(); start += height) {
        const auto pack = [&](Range part, Buffer<T> &scratch) {
          const View<T> block = scratch.shaped(std::min(height, end - start), part.size());
          for (Index i = 0; i < block.rows; ++i) {
            const Index row = chosen[start + i];
            x.copy_row(row, part, centres.row(groups[row]), block.row(i));
          }
          return block;
        };
        const auto add_product = [&](double beta, View<T> to) {
          if (rows == cols)
            blas::syrk<T>(1, pack(rows, left).t(), beta, to);
          else
            blas::gemm<T>(1, pack(rows, left).t(), pack(cols, right), beta, to);
        };
        if constexpr (std::is_same_v<T, double>) {
          add_product(1, sums);
        } else {
          const View<T> block = product.shaped(sums.rows, sums.cols);
          add_product(0, block);
          for (Index i = 0; i < sums.rows; ++i)
            for (Index j = 0; j < (rows == cols ? i + 1 : sums.cols); ++j)
              sums.row(i)[j] += block.row(i)[j];
        }
      }
      for (Index i = 0; lanes.count == 1 && i < sums.rows; ++i)
        std::copy_n(sums.row(i), sums.cols, &out(rows.begin + i, cols.begin));
    };
  });
  if (lanes.count > 1)
    for_each_row(d, d * lanes.count, [&](Index i) {
      double *sums = sums_of(0).row(i);
      for (Index lane = 1; lane < lanes.count; ++lane)
        for (Index j = 0; j <= i; ++j)
          sums[j] += sums_of(lane).row(i)[j];
      std::copy_n(sums, i + 1, out.row(i));
    });
}

// The lower triangle of the sum of x_i x_i' over very sparse rows, less count mean mean' for each
// of the groups in `present`.
template <class T, class Out>
void sparse_scatter(const Rows<T> &x, Selection chosen, Range present, const std::int64_t *counts,
                    Input<double> means, View<Out> out) {
  const Index d = x.cols;
  const Blocks strips(d, std::clamp<Index>(d / 8, 16, 128));
  const double per_row = x.stored() / x.rows;
  const double work = work_per_value * (chosen.count * per_row * per_row + double(d) * d);
  parallel_with_state(strips.count, work, [&] {
    return [&, scratch = Buffer<double>()](Index task, Worker &) mutable {
      const Range strip = strips[strips.count - 1 - task];
      const View<double> sums = scratch.shaped(strip.size(), strip.end);
      fill(sums, 0);
      for (Index position = 0; position < chosen.count; ++position) {
        const Index i = chosen[position];
        for (auto [e, end] = x.entries(i, strip); e < end; ++e) {
          double *row = sums.row(x.columns[e] - strip.begin);
          const double value = x.values[e];
          for (Index other = x.starts[i]; other <= e; ++other)
            row[x.columns[other]] += value * x.values[other];
        }
      }
      for (Index a = strip.begin; a < strip.end; ++a) {
        double *row = sums.row(a - strip.begin);
        for (Index g = present.begin; g < present.end; ++g) {
          const double weight = counts[g] * means(g, a), *mean = means.row(g);
          for (Index b = 0; weight != 0 && b <= a; ++b)
            row[b] -= weight * mean[b];
        }
        std::copy_n(row, a + 1, out.row(a));
      }
    };
  });
}

// The scatter of each group about its mean, or with a single output, the sum of them all.
template <class T, class Out>
void scatter(const Rows<T> &x, Groups groups, const std::int64_t *counts, Input<double> means,
             std::span<const View<Out>> outs) {
  const Index d = x.cols;
  const SerialBlas scope(double(x.rows) * d * d);
  const bool pooled = outs.size() == 1;
  std::vector<Index> order(pooled ? 0 : x.rows), ends(groups.count);
  std::exclusive_scan(counts, counts + groups.count, ends.begin(), Index(0));
  for (Index i = 0; !pooled && i < x.rows; ++i)
    order[ends[groups[i]]++] = i;

  // Rows are centred on their mean as T holds it; `rest` is what that leaves.
  Buffer<T> storage;
  const View<T> near = storage.shaped(groups.count, d);
  for (Index g = 0; g < groups.count; ++g)
    std::copy_n(means.row(g), d, near.row(g));

  for (Index k = 0; k < std::ssize(outs); ++k) {
    const View<Out> out = outs[k];
    const Range present = pooled ? Range{0, groups.count} : Range{k, k + 1};
    const Selection chosen = pooled ? Selection{nullptr, x.rows}
                                    : Selection{order.data() + ends[k] - counts[k], counts[k]};
    if (chosen.count == 0) {
      fill(out, 0);
    } else if (x.very_sparse()) {
      sparse_scatter(x, chosen, present, counts, means, out);
    } else {
      dense_scatter(x, chosen, groups, near, out);
      std::vector<double> rest(d);
      for (Index g = present.begin; sizeof(T) < sizeof(double) && g < present.end; ++g) {
        for (Index j = 0; j < d; ++j)
          rest[j] = means(g, j) - near(g, j);
        for_each_row(d, d, [&](Index a) {
          for (Index b = 0; b <= a; ++b)
            out.row(a)[b] -= Out(counts[g] * rest[a] * rest[b]);
        });
      }
    }
    mirror_lower(out);
  }
}
} // namespace domainshift
