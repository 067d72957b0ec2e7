// Centred scatter matrices of groups of rows.
#pragma once
#include "kernels/moments.hpp"
#include "kernels/products.hpp"
#include <numeric>
#include <span>

namespace domainshift {

// Some columns of a block of centred rows, in the panels that `strip_sums` reads.
template <class T> class Panels {
public:
  template <class Source> void pack(Index depth, Range part, Source copy_row) {
    depth_ = depth;
    const Index count = (part.size() + width_ - 1) / width_;
    data_ = storage_.sized(count * width_ * depth);
    row_.assign(count * width_, 0);
    for (Index k = 0; k < depth; ++k) {
      copy_row(k, part, row_.data());
      loops<T>().spread(row_.data(), count, width_ * depth, data_ + k * width_);
    }
  }

  // out = or += these columns' products with those of `other`; with `lower`, only as far as needed
  // for the lower triangle.
  void products(const Panels &other, bool lower, bool accumulate, View<T> out) const {
    for (Index i = 0; i < out.rows; i += strip_height) {
      const Index rows = std::min<Index>(strip_height, out.rows - i);
      const T *starts[strip_height];
      for (Index r = 0; r < rows; ++r)
        starts[r] = column(i + r);
      const Index needed = lower ? std::min(out.cols, (i + rows + 15) / 16 * 16) : out.cols;
      loops<T>().strip_sums(false, starts, width_, rows, depth_, other.data_, needed, accumulate,
                            out.row(i), out.row_stride);
    }
  }

private:
  const Index width_ = loops<T>().panel_width; // a power of two
  Index depth_ = 0;
  T *data_ = nullptr;
  Buffer<T> storage_;
  std::vector<T> row_;

  T *column(Index j) const { return data_ + (j & -width_) * depth_ + (j & (width_ - 1)); }
};

// The lower triangle of the sum of z z' over `count` rows, of which read(i, part, to) writes a
// part. Packed blocks are added up in float64.
template <class T, class Out, class Read>
void dense_scatter(Index count, Read read, View<Out> out) {
  const Index d = out.cols;
  const Blocks lanes = lanes_of(count, d * d);
  const LowerTiling tiles(d, lanes.count > 3 ? 512 : std::min<Index>(512, triangle_tile(d)));
  const Index height = 1024 / sizeof(T);
  std::vector<double> partial(lanes.count > 1 ? lanes.count * d * d : 0);
  const auto sums_of = [&](Index lane) { return View<double>{&partial[lane * d * d], d, d, d, 1}; };
  const double work = count * (double(d) * d + 2 * work_per_value * d);
  parallel_with_state(lanes.count * tiles.count(), work, [&] {
    return [&, left = Panels<T>(), right = Panels<T>(), product = Buffer<T>(),
            total = Buffer<double>()](Index task, Worker &worker) mutable {
      const Index lane = task % lanes.count;
      const auto [rows, cols] = tiles[tiles.count() - 1 - task / lanes.count];
      const bool diagonal = rows == cols;
      const View<double> sums = lanes.count > 1 ? sums_of(lane).block(rows, cols)
                                                : total.shaped(rows.size(), cols.size());
      fill(sums, 0);
      for (auto [start, end] = lanes[lane]; start < end && !worker.cancelled(); start += height) {
        const auto copy_row = [&, first = start](Index k, Range part, T *to) {
          read(first + k, part, to);
        };
        left.pack(std::min(height, end - start), rows, copy_row);
        if (!diagonal)
          right.pack(std::min(height, end - start), cols, copy_row);
        if constexpr (std::is_same_v<T, double>) {
          left.products(diagonal ? left : right, diagonal, true, sums);
        } else {
          const View<T> block = product.shaped(sums.rows, sums.cols);
          left.products(diagonal ? left : right, diagonal, false, block);
          for (Index i = 0; i < sums.rows; ++i)
            loops<T>().add_to(block.row(i), diagonal ? i + 1 : sums.cols, sums.row(i));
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
  const SerialBlas scope(double(x.rows) * x.cols * x.cols);
  const auto read = [&](Index i, Range part, T *to) {
    x.copy_row(i, part, nullptr, to);
    std::transform(to, to + part.size(), to,
                   [root = T(roots[i])](T value) { return root * value; });
  };
  dense_scatter<T>(x.rows, read, out);
  mirror_lower(out);
}

// The scatter of each group about its mean, or with a single output, the sum of them all.
template <class T, class Out>
void scatter(const Rows<T> &x, Groups groups, const std::int64_t *counts, Input<double> means,
             std::span<const View<Out>> outs) {
  const Index d = x.cols;
  const SerialBlas scope(double(x.rows) * d * d);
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
      dense_scatter<T>(chosen.count, read, out);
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
