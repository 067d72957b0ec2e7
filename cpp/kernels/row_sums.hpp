// Sums of rows times a few numbers each: the gradients and curvatures of linear models.
#pragma once
#include "kernels/products.hpp"
#include <bit>
#include <vector>

namespace domainshift {

// A run of rows that stays in cache while it is multiplied from either side.
template <class T> class RowRun {
public:
  RowRun(const Rows<T> &x, Range rows, Index outputs, Buffer<T> &scratch)
      : rows(rows), x_(x), by_index_(x.follows_indices(outputs)) {
    if (by_index_)
      return;
    const bool by_columns = !x.sparse() && x.dense.row_stride == 1 && x.dense.col_stride >= x.rows;
    tile_ = by_columns ? x.dense.take_rows(rows) : x.tile(rows, {0, x.cols}, nullptr, scratch);
  }

  // out += x matrix
  void add_product(Input<T> matrix, View<T> out) const {
    if (!by_index_)
      return tile_product<T>(1, tile_, matrix, 1, out);
    for (Index i = 0; i < out.rows; ++i)
      x_.add_row_product(rows.begin + i, matrix, out.row(i));
  }

  // sums += x' weights
  void add_transposed_product(Input<T> weights, View<T> sums) const {
    if (!by_index_)
      return tile_product<T>(1, tile_.t(), weights, 1, sums);
    for (Index i = 0; i < weights.rows; ++i) {
      const Range e = x_.entries(rows.begin + i);
      loops<T>().add_multiples(x_.values + e.begin, x_.columns + e.begin, e.size(), weights.row(i),
                               sums.cols, sums.data, sums.row_stride);
    }
  }

  const Range rows;

private:
  const Rows<T> &x_;
  bool by_index_;
  View<const T> tile_;
};

// sums = x' w, with the column sums of w below, where weigh(run, w) writes the w of each run.
template <class T, class U, class Weigh>
void sum_rows(const Rows<T> &x, View<U> sums, Weigh weigh) {
  const Index d = x.cols, k = sums.cols;
  const double per_row = x.stored() / x.rows + 8;
  const auto tallest = Index((1 << 18) / sizeof(T) / (per_row + k));
  // Each run repacks and adds up d x k values, which takes some hundred rows to repay.
  const Index height = std::clamp<Index>(tallest, 256, 2048);
  // Their number depends on the sizes alone, so the thread count cannot change a result.
  const double affordable =
      std::min({x.stored() / (16.0 * d), double(1 << 24) / (d * k), 1.5 * x.rows / height});
  const Blocks parts =
      Blocks::at_most(x.rows, std::bit_floor(unsigned(std::clamp(affordable, 2.0, 16.0))));
  const Index lanes = parts.count;
  Buffer<T> storage;
  const View<T> partial = storage.shaped(lanes * d, k);
  std::vector<double> totals(lanes * k);
  const double work =
      x.rows * per_row * std::max<double>((x.sparse() ? 4 : 1) * work_per_value, 4 * k);
  parallel_with_state(lanes, work, [&] {
    return [&, scratch = Buffer<T>(), space = Buffer<T>()](Index lane, Worker &worker) mutable {
      const View<T> own = partial.take_rows({lane * d, (lane + 1) * d});
      std::fill_n(own.data, d * k, T(0));
      const Index first = parts[lane].begin;
      const Blocks runs(parts[lane].size(), height);
      for (Index r = 0; r < runs.count && !worker.cancelled(); ++r) {
        const RowRun<T> run(x, {first + runs[r].begin, first + runs[r].end}, k, scratch);
        const View<T> weights = space.shaped(run.rows.size(), k);
        weigh(run, weights);
        run.add_transposed_product(weights, own);
        for (Index i = 0; k >= 8 && i < weights.rows; ++i)
          loops<T>().add_to(weights.row(i), k, &totals[lane * k]);
        for (Index j = 0; k < 8 && j < k; ++j) {
          double total = 0;
#pragma omp simd reduction(+ : total)
          for (Index i = 0; i < weights.rows; ++i)
            total += weights.data[i * k + j];
          totals[lane * k + j] += total;
        }
      }
    };
  });
  const Blocks pieces(d * k, 2048);
  parallel_for(pieces.count, work_per_value * lanes * d * k, [&](Index piece) {
    const Range part = pieces[piece];
    double total[2048] = {};
    for (Index lane = 0; lane < lanes; ++lane)
      loops<T>().add_to(partial.row(lane * d) + part.begin, part.size(), total);
    std::copy_n(total, part.size(), sums.data + part.begin);
  });
  for (Index lane = 1; lane < lanes; ++lane)
    loops<double>().add_to(&totals[lane * k], k, totals.data());
  std::copy_n(totals.data(), k, sums.row(d));
}

// sums = x' weights, with the column sums of the weights below.
template <class T, class U> void weighted_sums(const Rows<T> &x, Input<U> weights, View<U> sums) {
  sum_rows(x, sums, [&](const RowRun<T> &run, View<T> out) {
    assign(out, [&](Index i, Index j) { return weights(run.rows.begin + i, j); });
  });
}

// The second derivatives of each row's weighted loss in its decision values: diag(diagonal), less
// diagonal probabilities' for a softmax. One column of `diagonal` may serve all outputs.
template <class U> struct Curvature {
  View<const U> diagonal, probabilities;
};

// A Hessian times a direction in one pass over the rows: change = x direction + offset, and the
// `weighted_sums` of the curvature times change.
template <class T, class U>
void hessian_product(const Rows<T> &x, Input<T> direction, const double *offset,
                     Curvature<U> curvature, View<U> change, View<U> sums) {
  const Index k = direction.cols;
  sum_rows(x, sums, [&](const RowRun<T> &run, View<T> out) {
    assign(out, [&](Index, Index j) { return offset[j]; });
    run.add_product(direction, out);
    std::copy_n(out.data, out.rows * k, change.row(run.rows.begin));
    auto diagonal = curvature.diagonal.take_rows(run.rows);
    diagonal.col_stride *= diagonal.cols > 1;
    for (Index i = 0; curvature.probabilities.data && i < out.rows; ++i) {
      double mean = 0;
      for (Index j = 0; j < k; ++j)
        mean += curvature.probabilities(run.rows.begin + i, j) * out.row(i)[j];
      for (Index j = 0; j < k; ++j)
        out.row(i)[j] -= T(mean);
    }
    assign(out, [&](Index i, Index j) { return out.row(i)[j] * diagonal(i, j); });
  });
}
} // namespace domainshift
