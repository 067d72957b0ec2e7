// Losses of rows that share a class, from their logits: one row of logits for each class, or a
// single row, for class 1 against a logit of zero.
#pragma once
#include "kernels/labelled_rows.hpp"

namespace domainshift {

enum class Loss { log_loss, hinge, error };

namespace detail {
inline constexpr Index longest_run = LabelledRows::block_rows;

// margins = the logit of the label less the largest other one
inline void find_margins(Input<float> z, Index label, float *margins) {
  if (z.rows == 1) {
    const float sign = label ? 1 : -1;
    for (Index i = 0; i < z.cols; ++i)
      margins[i] = sign * z.data[i];
    return;
  }
  std::fill_n(margins, z.cols, INFINITY);
  for (Index k = 0; k < z.rows; ++k)
    for (Index i = 0; k != label && i < z.cols; ++i)
      margins[i] = std::min(margins[i], z.row(label)[i] - z.row(k)[i]);
}

// The sum of the logarithms of numbers between 1 and the number of classes.
inline double sum_of_logs(const float *values, Index n) {
  double sum = 0;
  for (Index start = 0; start < n; start += 32) {
    double product = 1;
#pragma omp simd reduction(* : product)
    for (Index i = start; i < std::min(n, start + 32); ++i)
      product *= values[i];
    sum += std::log(product);
  }
  return sum;
}

inline double binary_log_loss(View<float> z, Index label, float weight) {
  float odds[longest_run], totals[longest_run];
  const float sign = label ? 1 : -1;
  double sum = 0;
  for (Index i = 0; i < z.cols; ++i)
    odds[i] = std::abs(z.data[i]);
  loops<float>().decay(odds, z.cols, 1, 0, odds);
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < z.cols; ++i) {
    const float margin = sign * z.data[i];
    sum += margin < 0 ? -margin : 0.0f;
    totals[i] = 1 + odds[i];
    z.data[i] = -sign * weight * (margin < 0 ? 1 : odds[i]) / totals[i];
  }
  return sum + sum_of_logs(totals, z.cols);
}

inline double softmax_log_loss(View<float> z, Index label, float weight) {
  float largest[longest_run], totals[longest_run];
  std::copy_n(z.row(0), z.cols, largest);
  std::fill_n(totals, z.cols, 0.0f);
  for (Index k = 1; k < z.rows; ++k)
    for (Index i = 0; i < z.cols; ++i)
      largest[i] = std::max(largest[i], z.row(k)[i]);
  double sum = 0;
  for (Index i = 0; i < z.cols; ++i)
    sum += largest[i] - z.row(label)[i];
  for (Index k = 0; k < z.rows; ++k) {
    float *row = z.row(k);
    // The cap keeps subnormal numbers, which are slow, out of the gradient.
    for (Index i = 0; i < z.cols; ++i)
      row[i] = std::min(largest[i] - row[i], 40.0f);
    loops<float>().decay(row, z.cols, 1, 0, row);
    for (Index i = 0; i < z.cols; ++i)
      totals[i] += row[i];
  }
  for (Index k = 0; k < z.rows; ++k)
    for (Index i = 0; i < z.cols; ++i)
      z.row(k)[i] = weight * (z.row(k)[i] / totals[i] - float(k == label));
  return sum + sum_of_logs(totals, z.cols);
}

inline double hinge_loss(View<float> z, Index label, float weight) {
  float margins[longest_run];
  find_margins(z, label, margins);
  double sum = 0;
  for (Index i = 0; i < z.cols; ++i) {
    const float slope = margins[i] < 1 ? weight : 0;
    sum += std::max(0.0f, 1 - margins[i]);
    if (z.rows == 1) {
      z(0, i) = label ? -slope : slope;
      continue;
    }
    Index rival = label == 0;
    for (Index k = 0; k < z.rows; ++k)
      rival = k != label && z(k, i) > z(rival, i) ? k : rival;
    for (Index k = 0; k < z.rows; ++k)
      z(k, i) = slope * (float(k == rival) - float(k == label));
  }
  return sum;
}
} // namespace detail

// The rows whose margin is not above `least`.
inline int count_errors(Input<float> z, Index label, float least) {
  float margins[detail::longest_run];
  const float *values = z.data;
  if (z.rows > 1) {
    detail::find_margins(z, label, margins);
    values = margins;
  }
  const float sign = z.rows == 1 && label == 0 ? -1 : 1;
  int right = 0;
#pragma omp simd reduction(+ : right)
  for (Index i = 0; i < z.cols; ++i)
    right += sign * values[i] > least;
  return int(z.cols) - right;
}

// Returns `weight` times the summed loss, and overwrites the logits with its derivatives.
inline double loss_and_slopes(Loss loss, View<float> z, Index label, double weight) {
  if (loss == Loss::error) {
    const int errors = count_errors(z, label, 0);
    fill(z, 0);
    return weight * errors;
  }
  const auto sum = loss == Loss::hinge ? detail::hinge_loss
                   : z.rows == 1       ? detail::binary_log_loss
                                       : detail::softmax_log_loss;
  return weight * sum(z, label, float(weight));
}
} // namespace domainshift
