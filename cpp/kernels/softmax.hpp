// Class probabilities averaged over many models.
#pragma once
#include "kernels/product_strips.hpp"
#include <cmath>
#include <numeric>

namespace domainshift {

// The probabilities of one row under each model, as weights times the inverse of their total.
template <class T> class ModelSoftmax {
public:
  ModelSoftmax(Index classes, Index models) : models_(models), ones_(classes, 1), places_(classes) {
    const View<T> space = storage_.shaped(classes + 2, padded_length(models));
    fill(space, 0);
    weights_ = space.take_rows({0, classes});
    peaks_ = space.row(classes), inverses_ = space.row(classes + 1);
    std::iota(places_.begin(), places_.end(), 0);
  }

  // `logits` has a row for each class, or for all but a first one that is 0.
  void assign(Input<T> logits) {
    const Loops<T> &loop = loops<T>();
    const Index implied = weights_.rows - logits.rows, padded = weights_.cols;
    find_peaks(logits, implied);
    for (Index j = 0; implied && j < models_; ++j)
      weights_.data[j] = -peaks_[j];
    loop.subtract(logits.data, logits.row_stride, logits.rows, models_, peaks_,
                  weights_.row(implied), padded);
    std::fill_n(inverses_, models_, T(0));
    for (Index k = 0; k < weights_.rows; ++k)
      loop.decay(weights_.row(k), models_, -1, 0, weights_.row(k));
    loop.add_combination(ones_.data(), places_.data(), weights_.rows, weights_.data, padded, padded,
                         inverses_);
    for (Index j = 0; j < models_; ++j)
      inverses_[j] = 1 / inverses_[j];
  }

  void write_means(T *out) const {
    loops<T>().row_dots(weights_.data, weights_.cols, weights_.rows, weights_.cols, inverses_, 1,
                        out, 1);
    for (Index k = 0; k < weights_.rows; ++k)
      out[k] /= T(models_);
  }

  // Replaces the means by the standard deviations, which uses up the weights.
  void to_deviations(T *means) {
    for (Index k = 0; k < weights_.rows; ++k) {
      T squares = 0, *row = weights_.row(k);
      const T mean = means[k];
      for (Index j = 0; j < models_; ++j)
        row[j] = row[j] * inverses_[j] - mean;
      loops<T>().add_squared_norms(row, 0, 1, models_, &squares);
      means[k] = std::sqrt(squares / T(models_));
    }
  }

private:
  Index models_;
  std::vector<T> ones_;
  std::vector<int> places_;
  Buffer<T> storage_;
  // Their rows are padded with zeros.
  View<T> weights_;
  T *peaks_, *inverses_;

  // Three classes at a time, since each pass is bound by its loads and stores.
  void find_peaks(Input<T> logits, bool has_zero) {
    std::fill_n(peaks_, models_, has_zero ? T(0) : std::numeric_limits<T>::lowest());
    for (Index k = 0, last = logits.rows - 1; k <= last; k += 3) {
      const T *a = logits.row(k), *b = logits.row(std::min(k + 1, last)),
              *c = logits.row(std::min(k + 2, last));
      const auto larger = [](T x, T y) { return x > y ? x : y; };
#pragma omp simd
      for (Index j = 0; j < models_; ++j)
        peaks_[j] = larger(larger(a[j], b[j]), larger(c[j], peaks_[j]));
    }
  }
};

// The mean of each probability over the models, or with `deviations` its standard deviation. A row
// of `logits` runs through the models for each class in turn; the first class may be left out as 0.
template <class T>
void summarise_softmax(Input<T> logits, Index models, bool deviations, View<T> out) {
  const Blocks blocks(out.rows, 16);
  parallel_with_state(blocks.count, 4 * work_per_value * logits.rows * logits.cols, [&] {
    return [&, softmax = ModelSoftmax<T>(out.cols, models)](Index block, Worker &) mutable {
      for (auto [i, end] = blocks[block]; i < end; ++i) {
        softmax.assign({logits.row(i), logits.cols / models, models, models});
        softmax.write_means(out.row(i));
        if (deviations)
          softmax.to_deviations(out.row(i));
      }
    };
  });
}
} // namespace domainshift
