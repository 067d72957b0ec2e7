// One step of block Lanczos, with each new block made orthogonal to all before it.
#pragma once
#include "kernels/products.hpp"
#include <random>

namespace domainshift {

// rows -= overlaps basis, where overlaps = rows basis'.
inline void project_out(Input<double> basis, View<double> rows, View<double> overlaps) {
  multiply<double>(1, rows, basis.t(), 0, overlaps);
  multiply<double>(-1, overlaps, basis, 1, rows);
}

// Gram-Schmidt. A row with no more than `negligible` left of its length is drawn afresh. Returns
// the shortest length met.
inline double orthonormalise(View<double> rows, double negligible, std::mt19937 &random) {
  const auto dot = [&](const double *a, const double *b) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index j = 0; j < rows.cols; ++j)
      sum += a[j] * b[j];
    return sum;
  };
  double shortest = 1;
  for (Index i = 0; i < rows.rows; ++i) {
    double *row = rows.row(i);
    for (Index k = 0; k < i; ++k) {
      const double overlap = -dot(row, rows.row(k));
      const auto position = int(k);
      loops<double>().add_combination(&overlap, &position, 1, rows.data, rows.row_stride, rows.cols,
                                      row);
    }
    double length = std::sqrt(dot(row, row));
    shortest = std::min(shortest, length);
    if (!(length > negligible)) {
      std::generate_n(row, rows.cols, [&] { return random() - 0.5 * std::mt19937::max(); });
      length = std::sqrt(dot(row, row));
    }
    std::transform(row, row + rows.cols, row, [scale = 1 / length](double x) { return scale * x; });
  }
  return shortest;
}

// `image` is the matrix times the last block of `basis`. Writes its `overlaps` with the last rows
// of the basis, leaves the residual in it, and writes to `next` orthonormal rows that span that.
inline void lanczos_step(Input<double> basis, View<double> image, View<double> overlaps,
                         View<double> next) {
  constexpr int most_rounds = 8;
  project_out(basis.take_rows({basis.rows - overlaps.cols, basis.rows}), image, overlaps);
  for (Index i = 0; i < next.rows; ++i) {
    const double *row = image.row(i);
    double largest = std::numeric_limits<double>::min(); // so that no square overflows
    for (Index j = 0; j < next.cols; ++j)
      largest = std::max(largest, std::abs(row[j]));
    std::transform(row, row + next.cols, next.row(i),
                   [scale = 1 / largest](double x) { return scale * x; });
  }
  std::mt19937 random(basis.rows);
  orthonormalise(next, 1e-100, random);
  Buffer<double> storage;
  for (int round = 0; round < most_rounds; ++round) {
    project_out(basis, next, storage.shaped(next.rows, basis.rows));
    // A row that has shrunk much was mostly rounding, and is no longer orthogonal.
    if (orthonormalise(next, 1e-8, random) > 0.5)
      return;
  }
}
} // namespace domainshift
