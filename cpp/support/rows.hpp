// A user's data, dense in any layout or sparse, and its packing into tiles for BLAS.
#pragma once
#include "support/matrix.hpp"
#include "support/simd.hpp"

namespace domainshift {

// Some rows of the data: those listed, or all when the list is null.
struct Selection {
  const std::int64_t *listed;
  Index count;
  Index operator[](Index position) const { return listed ? listed[position] : position; }
};

template <class T> struct Rows {
  Index rows = 0, cols = 0;
  View<const T> dense;
  // Compressed rows with sorted, unique columns; `starts` is null for dense data.
  const T *values = nullptr;
  const std::int32_t *columns = nullptr;
  const std::int64_t *starts = nullptr;

  bool sparse() const { return starts != nullptr; }
  bool by_columns() const { return !sparse() && dense.col_stride != 1; }
  double stored() const { return sparse() ? double(starts[rows]) : double(rows) * cols; }
  double density() const { return stored() / std::max(1.0, double(rows) * cols); }
  // Above this density, packing into dense tiles for BLAS beats following the indices.
  bool very_sparse() const { return sparse() && density() < 0.1; }
  // Whether that also holds for a product with so many columns: a few do not repay the packing.
  bool follows_indices(Index outputs) const { return sparse() && (outputs <= 8 || very_sparse()); }

  Range entries(Index i) const { return {Index(starts[i]), Index(starts[i + 1])}; }
  Range entries(Index i, Range part) const {
    const auto *last = columns + starts[i + 1];
    const auto *first = std::lower_bound(columns + starts[i], last, part.begin);
    return {first - columns, std::lower_bound(first, last, part.end) - columns};
  }

  // out += sparse row i times a matrix with contiguous rows
  void add_row_product(Index i, View<const T> matrix, T *out) const {
    const Range e = entries(i);
    loops<T>().add_combination(values + e.begin, columns + e.begin, e.size(), matrix.data,
                               matrix.row_stride, matrix.cols, out);
  }

  // Writes part of row i, less the same part of `centre` unless that is null.
  void copy_row(Index i, Range part, const T *centre, T *out) const {
    const Index width = part.size();
    if (!sparse() && dense.col_stride == 1) {
      pack({i, i + 1}, part, centre, {out, 1, width, width, 1});
      return;
    }
    if (sparse()) {
      std::fill_n(out, width, T(0));
      for (auto [e, end] = entries(i, part); e < end; ++e)
        out[columns[e] - part.begin] = values[e];
    } else {
      for (Index j = 0; j < width; ++j)
        out[j] = dense(i, part.begin + j);
    }
    if (centre)
      loops<T>().subtract(out, 0, 1, width, centre + part.begin, out, 0);
  }

  void pack(Range block, Range part, const T *centre, View<T> out) const {
    if (sparse() || dense.col_stride != 1) {
      for (Index i = 0; i < block.size(); ++i)
        copy_row(block.begin + i, part, centre, out.row(i));
    } else if (centre) {
      loops<T>().subtract(&dense(block.begin, part.begin), dense.row_stride, block.size(),
                          part.size(), centre + part.begin, out.data, out.row_stride);
    } else {
      for (Index i = 0; i < block.size(); ++i)
        std::copy_n(&dense(block.begin + i, part.begin), part.size(), out.row(i));
    }
  }

  // The block as contiguous rows: the data itself where possible, or else a copy in `scratch`.
  View<const T> tile(Range block, Range part, const T *centre, Buffer<T> &scratch) const {
    if (!sparse() && !centre && dense.col_stride == 1 && dense.row_stride >= cols)
      return dense.block(block, part);
    const View<T> out = scratch.shaped(block.size(), part.size());
    pack(block, part, centre, out);
    return out;
  }

  // The same for a block of the chosen rows.
  View<const T> tile(Selection chosen, Range block, Range part, const T *centre,
                     Buffer<T> &scratch) const {
    if (!chosen.listed)
      return tile(block, part, centre, scratch);
    const View<T> out = scratch.shaped(block.size(), part.size());
    for (Index i = 0; i < out.rows; ++i)
      copy_row(chosen[block.begin + i], part, centre, out.row(i));
    return out;
  }
};
} // namespace domainshift
