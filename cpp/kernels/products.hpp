// Matrix products in tiles. They run on the same threads as every other kernel, so that BLAS's
// own threads, which spin when idle, are never woken in between.
#pragma once
#include "kernels/tile_product.hpp"
#include "support/blas.hpp"
#include "support/rows.hpp"
#include "support/threads.hpp"
#include <cmath>
#include <utility>

namespace domainshift {

// Tiles of an output: as large as possible while leaving several for each thread.
struct Tiling {
  Blocks rows, cols;

  Tiling(Index height, Index width, Index tallest, Index widest, int threads)
      : rows(height, tallest), cols(width, widest) {
    while (threads > 1 && count() < 4 * threads && std::max(rows.size, cols.size) > 96) {
      Blocks &longer = rows.size >= cols.size ? rows : cols;
      longer = Blocks::at_most(longer.total, 2 * longer.count);
    }
  }
  Index count() const { return rows.count * cols.count; }
  std::pair<Range, Range> operator[](Index tile) const {
    return {rows[tile / cols.count], cols[tile % cols.count]};
  }
};

// The tiles on and below the diagonal of a square output, row by row.
struct LowerTiling {
  Blocks blocks;

  LowerTiling(Index size, Index largest) : blocks(size, largest) {}
  Index count() const { return blocks.count * (blocks.count + 1) / 2; }
  std::pair<Range, Range> operator[](Index tile) const {
    const auto row = Index((std::sqrt(8.0 * tile + 1) - 1) / 2);
    return {blocks[row], blocks[tile - row * (row + 1) / 2]};
  }
};

// Tiles no larger than this keep one BLAS call short enough for Ctrl-C.
inline constexpr Index product_tile = 1024, product_depth = 4096;

// A side that cuts a triangle into enough tiles to balance the threads.
inline Index triangle_tile(Index size) { return std::clamp<Index>(size / 4, 128, 768); }

// Copies the transpose of `from`, in squares that stay in the first-level cache.
template <class T> void copy_transposed(Input<T> from, View<T> to) {
  constexpr Index side = 64 / sizeof(T);
  for (Index i0 = 0; i0 < to.rows; i0 += side)
    for (Index j = 0; j < to.cols; ++j)
      for (Index i = i0; i < std::min(i0 + side, to.rows); ++i)
        to.row(i)[j] = from.row(j)[i];
}

// Fills the part of a symmetric matrix that mirrors one tile of its lower triangle.
template <class T> void mirror_tile(View<T> a, Range rows, Range cols) {
  if (rows != cols)
    return copy_transposed<T>(a.block(rows, cols), a.block(cols, rows));
  for (Index i = rows.begin; i < rows.end; ++i)
    for (Index j = i + 1; j < rows.end; ++j)
      a.row(i)[j] = a.row(j)[i];
}

// c = alpha a b + beta c
template <class T> void multiply(double alpha, Input<T> a, Input<T> b, double beta, View<T> c) {
  if (a.cols == 0 && beta == 0)
    return fill(c, 0);
  const auto [thin, thick] = std::minmax(c.rows, c.cols);
  const double work = 2.0 * thick * a.cols * std::max<double>(thin, work_per_value / 2);
  const SerialBlas scope(work);
  const Tiling tiles(c.rows, c.cols, product_tile, product_tile, scope.threads());
  const Blocks depths(std::max<Index>(a.cols, 1), product_depth);
  parallel_with_state(tiles.count(), work, [&] {
    return [&](Index tile, Worker &worker) {
      const auto [rows, cols] = tiles[tile];
      for (Index k = 0; k < depths.count && !worker.cancelled(); ++k) {
        const Range part{depths[k].begin, std::min(depths[k].end, a.cols)};
        tile_product<T>(alpha, a.block(rows, part), b.block(part, cols), k ? 1 : beta,
                        c.block(rows, cols));
      }
    };
  });
}

// One tile of the lower triangle of c = alpha a a' + beta c.
template <class T>
void rank_update_tile(double alpha, Input<T> a, double beta, View<T> c, Range rows, Range cols) {
  if (rows == cols)
    blas::syrk<T>(alpha, a.take_rows(rows), beta, c.block(rows, rows));
  else
    blas::gemm<T>(alpha, a.take_rows(rows), a.take_rows(cols).t(), beta, c.block(rows, cols));
}

// The lower triangle of c = alpha a a' + beta c.
template <class T> void rank_update(double alpha, Input<T> a, double beta, View<T> c) {
  const LowerTiling tiles(c.rows, triangle_tile(c.rows));
  parallel_for(tiles.count(), double(c.rows) * c.rows * a.cols, [&](Index task) {
    const auto [rows, cols] = tiles[tiles.count() - 1 - task];
    rank_update_tile<T>(alpha, a, beta, c, rows, cols);
  });
}

template <class T> void mirror_lower(View<T> a) {
  const LowerTiling tiles(a.rows, 256);
  parallel_for(tiles.count(), work_per_value * a.rows * a.rows,
               [&](Index tile) { mirror_tile(a, tiles[tile].first, tiles[tile].second); });
}
} // namespace domainshift
