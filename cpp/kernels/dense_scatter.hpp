// Sums of outer products of rows that are centred or scaled as they are packed.
#pragma once
#include "kernels/moments.hpp"
#include "kernels/products.hpp"
#include <bit>

namespace domainshift {

// Some columns of a block of rows, in the panels that `strip_sums` reads.
template <class T> class Panels {
public:
  // copy_row(i, part, to) writes a part of row i.
  template <class CopyRow> void pack_rows(Range block, Range part, CopyRow copy_row) {
    reserve(block, part);
    row_.resize(part.size());
    for (Index k = 0; k < depth_; ++k) {
      copy_row(block.begin + k, part, row_.data());
      loops<T>().spread(row_.data(), nullptr, part.size(), width_ * depth_, row_.data(),
                        data_ + k * width_);
    }
  }

  // For contiguous rows, which are read where they lie. Both functions give the start of a row.
  template <class RowAt, class CentreAt>
  void pack_centred(Range block, Range part, RowAt row_at, CentreAt centre_at) {
    reserve(block, part);
    const auto spread = loops<T>().spread;
    // The scattered stores keep the processor from reading ahead by itself.
    const Index lead = 4096 / (sizeof(T) * part.size()) + 2;
    for (Index i = block.begin; i < block.end; ++i)
      spread(row_at(i) + part.begin, centre_at(i) + part.begin, part.size(), width_ * depth_,
             row_at(std::min(i + lead, block.end - 1)) + part.begin,
             data_ + (i - block.begin) * width_);
  }

  // For data that is stored by columns. row_at(i)(j) is an entry.
  template <class RowAt> void pack_columns(Range block, Range part, RowAt row_at) {
    const Index count = reserve(block, part);
    if (part.size() < count * width_)
      std::fill_n(column((count - 1) * width_), width_ * depth_, T(0));
    const auto pack = [&]<Index together>(Index j) {
      for (; together <= width_ && j + together <= part.size(); j += together) {
        T *to = column(j);
        for (Index i = block.begin; i < block.end; ++i, to += width_) {
          const auto row = row_at(i);
          T values[together];
          for (Index c = 0; c < together; ++c)
            values[c] = row(part.begin + j + c);
          for (Index c = 0; c < together; ++c)
            to[c] = values[c];
        }
      }
      return j;
    };
    pack.template operator()<1>(pack.template operator()<4>(pack.template operator()<8>(0)));
  }

  // out = or += these columns' products with those of `other`; with `lower`, only as far as needed
  // for the lower triangle.
  void products(const Panels &other, bool lower, bool accumulate, View<T> out) const {
    const Loops<T> &loop = loops<T>();
    for (Index i = 0; i < out.rows; i += strip_height) {
      const Index rows = std::min<Index>(strip_height, out.rows - i);
      const T *starts[strip_height];
      for (Index r = 0; r < rows; ++r)
        starts[r] = column(i + r);
      const Index needed = (i + rows + loop.lanes - 1) / loop.lanes * loop.lanes;
      loop.strip_sums(false, starts, width_, rows, depth_, other.data_,
                      lower ? std::min(out.cols, needed) : out.cols, accumulate, out.row(i),
                      out.row_stride);
    }
  }

private:
  const Index width_ = loops<T>().panel_width; // a power of two
  Index depth_ = 0;
  T *data_ = nullptr;
  Buffer<T> storage_;
  std::vector<T> row_;

  T *column(Index j) const { return data_ + (j & -width_) * depth_ + (j & (width_ - 1)); }

  // Returns the number of panels.
  Index reserve(Range block, Range part) {
    const Index count = (part.size() + width_ - 1) / width_;
    depth_ = block.size();
    data_ = storage_.sized(count * width_ * depth_);
    return count;
  }
};

// The lower triangle of the sum of z z' over `count` rows, of which pack(panels, block, part) packs
// some. Packed blocks are added up in float64.
template <class T, class Out, class Pack>
void dense_scatter(Index count, Pack pack, View<Out> out) {
  const Index d = out.cols;
  // A power of two, which divides evenly among the usual numbers of threads.
  const Blocks lanes =
      Blocks::at_most(count, Index(std::bit_floor(std::size_t(lanes_of(count, d * d).count))));
  const LowerTiling tiles(d, lanes.count > 3 ? 512 : std::min<Index>(512, triangle_tile(d)));
  // A block stays in the second-level cache. An odd height keeps its panels in different sets.
  const Index height = std::min<Index>((1 << 19) / sizeof(T) / tiles.blocks.size, 255) | 1;
  Buffer<double> storage;
  const View<double> partial = storage.shaped(lanes.count > 1 ? lanes.count * d : 0, d);
  const auto sums_of = [&](Index lane) { return partial.take_rows({lane * d, (lane + 1) * d}); };
  const double work = unless_asleep(count * (double(d) * d + 2 * work_per_value * d));
  parallel_with_state(lanes.count * tiles.count(), work, [&] {
    return [&, left = Panels<T>(), right = Panels<T>(), product = Buffer<T>(),
            total = Buffer<double>()](Index task, Worker &worker) mutable {
      const Index lane = task % lanes.count;
      const auto [rows, cols] = tiles[tiles.count() - 1 - task / lanes.count];
      const auto [first, end] = lanes[lane];
      const bool diagonal = rows == cols;
      const View<double> sums = lanes.count > 1 ? sums_of(lane).block(rows, cols)
                                                : total.shaped(rows.size(), cols.size());
      for (Index start = first; start < end && !worker.cancelled(); start += height) {
        const Range block{start, std::min(start + height, end)};
        pack(left, block, rows);
        if (!diagonal)
          pack(right, block, cols);
        if constexpr (std::is_same_v<T, double>) {
          left.products(diagonal ? left : right, diagonal, start > first, sums);
        } else {
          const View<T> single = product.shaped(sums.rows, sums.cols);
          left.products(diagonal ? left : right, diagonal, false, single);
          if (start == first)
            fill(sums, 0);
          for (Index i = 0; i < sums.rows; ++i)
            loops<T>().add_to(single.row(i), diagonal ? i + 1 : sums.cols, sums.row(i));
        }
      }
      for (Index i = 0; lanes.count == 1 && i < sums.rows; ++i)
        std::copy_n(sums.row(i), diagonal ? i + 1 : sums.cols, &out(rows.begin + i, cols.begin));
    };
  });
  if (lanes.count > 1)
    for_each_row(d, d * lanes.count, [&](Index i) {
      double *sums = sums_of(0).row(i);
      for (Index lane = 1; lane < lanes.count; ++lane)
        loops<double>().add_to(sums_of(lane).row(i), i + 1, sums);
      std::copy_n(sums, i + 1, out.row(i));
    });
}
} // namespace domainshift
