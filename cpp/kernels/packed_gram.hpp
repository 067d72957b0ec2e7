// The lower half of a symmetric Gram matrix, in square tiles of float32. Its values are computed in
// the rows' own precision, so that only their storage is rounded.
#pragma once
#include "kernels/gram_tile.hpp"

namespace domainshift {

// `values` has the tiles below each other, one column of tiles after another.
template <class Value> struct PackedGram {
  View<Value> values;
  Index size;

  Index side() const { return values.cols; }
  Index n_blocks() const { return (size + side() - 1) / side(); }
  Index stored_rows() const { return side() * first_of_column(n_blocks()); }
  Range block(Index i) const { return {i * side(), std::min(size, (i + 1) * side())}; }
  // For i >= j.
  View<Value> tile(Index i, Index j) const {
    const Index first = side() * (first_of_column(j) + i - j);
    return values.block({first, first + block(i).size()}, {0, block(j).size()});
  }

private:
  Index first_of_column(Index j) const { return j * n_blocks() - j * (j - 1) / 2; }
};

template <class T> void pack_gram(const GramProblem<T> &problem, PackedGram<float> out) {
  parallel_with_state(out.n_blocks(), problem.work(), [&] {
    return
        [&, maker = GramTile<T>(problem), scratch = Buffer<T>()](Index j, Worker &worker) mutable {
          for (Index i = j; i < out.n_blocks() && !worker.cancelled(); ++i) {
            const View<float> stored = out.tile(i, j);
            const View<T> tile = scratch.shaped(stored.rows, stored.cols);
            maker.compute(out.block(i), out.block(j), tile);
            for (Index row = 0; row < tile.rows; ++row)
              std::copy_n(tile.row(row), tile.cols, stored.row(row));
          }
        };
  });
}

// out = gram v. The tiles' products are added in float64, so rounding does not grow with the size.
inline void multiply_packed(PackedGram<const float> gram, Input<float> v, View<double> out) {
  const double work = std::max<double>(2 * v.cols, work_per_value) * gram.size * gram.size;
  parallel_with_state(gram.n_blocks(), work, [&] {
    return [&, scratch = Buffer<float>()](Index i, Worker &worker) mutable {
      const View<double> sums = out.take_rows(gram.block(i));
      const View<float> part = scratch.shaped(sums.rows, sums.cols);
      fill(sums, 0);
      for (Index j = 0; j < gram.n_blocks() && !worker.cancelled(); ++j) {
        const View<const float> tile = i >= j ? gram.tile(i, j) : gram.tile(j, i).t();
        tile_product<float>(1, tile, v.take_rows(gram.block(j)), 0, part);
        loops<float>().add_to(part.data, part.rows * part.cols, sums.data);
      }
    };
  });
}
} // namespace domainshift
