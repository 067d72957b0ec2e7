// Class probabilities averaged over many models.
#pragma once
#include "support/simd.hpp"
#include "support/threads.hpp"
#include <cmath>

namespace domainshift {

// Overwrites logits, one class a row and one model a column, with probabilities.
template <class T> void softmax_columns(View<T> z, T *scratch) {
  std::copy_n(z.row(0), z.cols, scratch);
  for (Index k = 1; k < z.rows; ++k)
    for (Index j = 0; j < z.cols; ++j)
      scratch[j] = std::max(scratch[j], z.row(k)[j]);
  for (Index k = 0; k < z.rows; ++k)
    for (Index j = 0; j < z.cols; ++j)
      z.row(k)[j] = scratch[j] - z.row(k)[j];
  loops<T>().decay(z.data, z.rows * z.cols, 1, 0, z.data);
  std::copy_n(z.row(0), z.cols, scratch);
  for (Index k = 1; k < z.rows; ++k)
    for (Index j = 0; j < z.cols; ++j)
      scratch[j] += z.row(k)[j];
  for (Index j = 0; j < z.cols; ++j)
    scratch[j] = 1 / scratch[j];
  for (Index k = 0; k < z.rows; ++k)
    for (Index j = 0; j < z.cols; ++j)
      z.row(k)[j] *= scratch[j];
}

// The mean of each probability over the models, or with `deviations` its standard deviation. A row
// of `logits` runs through the models for each class in turn; the first class may be left out as 0.
template <class T>
void summarise_softmax(Input<T> logits, Index models, bool deviations, View<T> out) {
  const Blocks blocks(out.rows, 64);
  parallel_with_state(blocks.count, 4 * work_per_value * logits.rows * logits.cols, [&] {
    return [&, storage = Buffer<T>()](Index block, Worker &) mutable {
      const View<T> space = storage.shaped(out.cols + 1, models),
                    z = space.take_rows({0, out.cols});
      for (auto [i, end] = blocks[block]; i < end; ++i) {
        const Index implied = z.rows * models - logits.cols;
        std::copy_n(logits.row(i), logits.cols, std::fill_n(z.data, implied, T(0)));
        softmax_columns(z, space.row(out.cols));
        for (Index k = 0; k < z.rows; ++k) {
          T total = 0, squares = 0, *row = z.row(k);
#pragma omp simd reduction(+ : total)
          for (Index j = 0; j < models; ++j)
            total += row[j];
          out(i, k) = total / T(models);
          if (!deviations)
            continue;
          for (Index j = 0; j < models; ++j)
            row[j] -= total / T(models);
          loops<T>().add_squared_norms(row, 0, 1, models, &squares);
          out(i, k) = std::sqrt(squares / T(models));
        }
      }
    };
  });
}
} // namespace domainshift
