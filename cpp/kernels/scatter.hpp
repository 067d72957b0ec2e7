// Centred scatter matrices of groups of rows.
#pragma once
#include "kernels/dense_scatter.hpp"
#include <numeric>
#include <span>

namespace domainshift {

// Holding BLAS once for all of a scatter matrix's loops saves time only if they get threads.
template <class T> double scatter_scope_work(const Rows<T> &x) {
  const double work = double(x.rows) * x.cols * x.cols;
  return work < waking_work ? 0 : work;
}

// The lower triangle of the sum of x_i x_i' over very sparse rows, less count mean mean' for each
// of the groups in `present`. False if a column lies so far from zero that this cancels.
template <class T, class Out>
bool sparse_scatter(const Rows<T> &x, Selection chosen, Range present, const std::int64_t *counts,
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
  double typical = 0;
  for (Index j = 0; j < d; ++j)
    typical += std::abs(double(out(j, j))) / d;
  for (Index j = 0; j < d; ++j) {
    double removed = 0;
    for (Index g = present.begin; g < present.end; ++g)
      removed += counts[g] * means(g, j) * means(g, j);
    if (removed > 1e6 * std::max<double>(out(j, j), typical))
      return false;
  }
  return true;
}

// out = the sum of z z' for z = roots[i] x_i
template <class T> void weighted_scatter(const Rows<T> &x, const double *roots, View<double> out) {
  const SerialBlas scope(scatter_scope_work(x));
  const auto read = [&](Index i, Range part, T *to) {
    x.copy_row(i, part, nullptr, to);
    std::transform(to, to + part.size(), to,
                   [root = T(roots[i])](T value) { return root * value; });
  };
  const auto pack = [&](Panels<T> &panels, Range block, Range part) {
    panels.pack_rows(block, part, read);
  };
  dense_scatter<T>(x.rows, pack, out);
  mirror_lower(out);
}

// The scatter of each group about its mean, or with a single output, the sum of them all.
template <class T, class Out>
void scatter(const Rows<T> &x, Groups groups, const std::int64_t *counts, Input<double> means,
             std::span<const View<Out>> outs) {
  const Index d = x.cols;
  const SerialBlas scope(scatter_scope_work(x));
  const bool pooled = outs.size() == 1;
  std::vector<std::int64_t> order(pooled ? 0 : x.rows);
  std::vector<Index> ends(groups.count);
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
    } else if (!x.very_sparse() || !sparse_scatter(x, chosen, present, counts, means, out)) {
      const auto read = [&](Index i, Range part, T *to) {
        x.copy_row(chosen[i], part, near.row(groups[chosen[i]]), to);
      };
      const auto pack = [&](Panels<T> &panels, Range block, Range part) {
        if (x.sparse())
          return panels.pack_rows(block, part, read);
        if (!x.by_columns())
          return panels.pack_centred(
              block, part, [&](Index i) { return x.dense.row(chosen[i]); },
              [&](Index i) { return near.row(groups[chosen[i]]); });
        panels.pack_columns(block, part, [&](Index i) {
          return
              [row = x.dense.row(chosen[i]), step = x.dense.col_stride,
               centre = near.row(groups[chosen[i]])](Index j) { return row[j * step] - centre[j]; };
        });
      };
      dense_scatter<T>(chosen.count, pack, out);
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
