// The summed loss of each group of rows, as a function of one output's coefficients alone.
//
// With the other logits held, every loss is a constant plus a function of one gap: this output's
// logit less a threshold. So a change of one coefficient costs one pass over one column.
#pragma once
#include "kernels/class_losses.hpp"

namespace domainshift {

struct LabelledColumns {
  Rows<float> columns; // one row for each feature: contiguous, or sparse
  std::vector<Run> runs;
  Loss loss = Loss::log_loss;
  std::vector<double> numbers; // one a group

  Index size() const { return columns.cols; }
};

// The state of one chain.
class SlicedLoss {
public:
  SlicedLoss(const LabelledColumns &term, Index outputs)
      : term_(term), logits_(storage_.shaped(outputs, term.size())), gaps_(term.size()),
        constants_(term.numbers.size()), totals_(constants_), tried_(constants_) {}

  const std::vector<double> &totals() const { return totals_; }

  void clear_logits() { fill(logits_, 0); }
  void add_to_logits(Index output, Index j, double coefficient) {
    add_row(float(coefficient), term_.columns, j, logits_.row(output));
  }
  void scale_logits(double factor) {
    assign(logits_, [&](Index k, Index i) { return logits_.row(k)[i] * float(factor); });
  }

  // Frees one output, with all logits times `factor`. A margin up to `least` is an error.
  void slice(Index output, float least, float factor = 1) {
    label_ = logits_.rows == 1 ? 1 : output;
    std::fill(constants_.begin(), constants_.end(), 0);
    sides_.clear();
    for (const Run &run : term_.runs) {
      for (Index first = run.rows.begin; first < run.rows.end; first += detail::longest_run)
        constants_[run.group] +=
            find_gaps({first, std::min(run.rows.end, first + detail::longest_run)}, output,
                      run.label, least, factor);
      const Index is_own = run.label == label_;
      if (sides_.empty() || sides_.back().group != run.group || sides_.back().label != is_own)
        sides_.push_back({run.rows, run.group, is_own});
      sides_.back().rows.end = run.rows.end;
    }
    sum_sides(gaps_.data(), 0, totals_, nullptr);
  }

  // The totals after adding `move` to coefficient j. They may stop at the first above its limit.
  const std::vector<double> &try_move(Index j, float move, const double *limits) {
    const Rows<float> &x = term_.columns;
    if (!x.sparse()) {
      sum_sides(x.dense.row(j), move, tried_, limits);
      return tried_;
    }
    tried_ = totals_;
    float gaps[detail::longest_run];
    auto [e, end] = x.entries(j);
    for (const Run &side : sides_)
      while (e < end && x.columns[e] < side.rows.end) {
        const float *values = x.values + e;
        Index n = 0;
        for (; n < detail::longest_run && e < end && x.columns[e] < side.rows.end; ++n, ++e)
          gaps[n] = gaps_[x.columns[e]];
        tried_[side.group] += sum_losses(gaps, values, move, n, side.label) -
                              sum_losses(gaps, values, 0, n, side.label);
      }
    return tried_;
  }

  // Makes the move that was last tried.
  void take_move(Index j, float move) {
    add_row(move, term_.columns, j, gaps_.data());
    add_to_logits(logits_.rows == 1 ? 0 : label_, j, move);
    totals_.swap(tried_);
  }

private:
  // Writes the gaps of rows that share a label, and returns the sum of their constants.
  double find_gaps(Range rows, Index output, Index label, float least, float factor) {
    const Index n = rows.size();
    const bool is_own = label == label_;
    const auto logits = [&](Index k) { return logits_.row(k) + rows.begin; };
    // `rest` stands for the classes but this output's: their largest logit or their log-sum-exp.
    // Only the log-loss counts the row's own class among them.
    float rest[detail::longest_run], own[detail::longest_run];
    const bool is_binary = logits_.rows == 1, is_soft = term_.loss == Loss::log_loss;
    std::fill_n(rest, n, is_binary && (is_own || is_soft) ? 0 : -INFINITY);
    for (Index i = 0; i < n; ++i)
      own[i] = is_binary ? 0 : factor * logits(label)[i];
    for (Index k = 0; k < logits_.rows; ++k)
      if (k != output && (is_soft || k != label))
        for (Index i = 0; i < n; ++i)
          rest[i] = std::max(rest[i], factor * logits(k)[i]);
    if (is_soft && !is_binary) {
      float terms[detail::longest_run], sums[detail::longest_run] = {};
      for (Index k = 0; k < logits_.rows; ++k) {
        if (k == output)
          continue;
        for (Index i = 0; i < n; ++i)
          terms[i] = std::min(rest[i] - factor * logits(k)[i], largest_exponent);
        loops<float>().decay(terms, n, 1, 0, terms);
        for (Index i = 0; i < n; ++i)
          sums[i] += terms[i];
      }
      for (Index i = 0; i < n; ++i)
        rest[i] += std::log(sums[i]);
    }

    const float needed = is_soft ? 0 : term_.loss == Loss::hinge ? 1 : least;
    const float *free = logits(output);
    float *gaps = &gaps_[rows.begin];
    double constant = 0;
    if (is_own) {
      for (Index i = 0; i < n; ++i)
        gaps[i] = factor * free[i] - rest[i] - needed;
    } else if (term_.loss == Loss::error) {
      for (Index i = 0; i < n; ++i) {
        const float gap = factor * free[i] - own[i] + needed;
        gaps[i] = own[i] - rest[i] > needed ? gap : 1e30f; // another class makes the row wrong
      }
    } else {
      for (Index i = 0; i < n; ++i) {
        const float threshold = std::max(rest[i], own[i] - needed);
        gaps[i] = factor * free[i] - threshold;
        constant += threshold - own[i] + needed;
      }
    }
    return constant;
  }

  void sum_sides(const float *column, float move, std::vector<double> &sums,
                 const double *limits) const {
    sums = constants_;
    for (const Run &side : sides_) {
      const Index first = side.rows.begin;
      sums[side.group] +=
          sum_losses(&gaps_[first], column + first, move, side.rows.size(), side.label);
      if (limits && sums[side.group] > limits[side.group])
        return;
    }
  }

  // Rows of the output's own class want a positive gap, and the others a negative one.
  double sum_losses(const float *gaps, const float *column, float move, Index n,
                    bool is_own) const {
    if (term_.loss == Loss::error)
      return double(loops<float>().count_signs(gaps, column, move, !is_own, n));
    double sum = 0;
    const float sign = is_own ? -1 : 1;
    for (Index first = 0; first < n; first += detail::longest_run) {
      const Index count = std::min(detail::longest_run, n - first);
      float sizes[detail::longest_run], hinges = 0;
#pragma omp simd reduction(+ : hinges)
      for (Index i = 0; i < count; ++i) {
        const float gap = sign * (gaps[first + i] + move * column[first + i]);
        hinges += gap > 0 ? gap : 0;
        sizes[i] = std::abs(gap);
      }
      sum += hinges;
      if (term_.loss == Loss::log_loss) {
        loops<float>().decay(sizes, count, 1, -1, sizes);
        sum += detail::sum_of_logs(sizes, count);
      }
    }
    return sum;
  }

  static constexpr float largest_exponent = 40; // keeps subnormal numbers, which are slow, away

  const LabelledColumns &term_;
  Buffer<float> storage_;
  View<float> logits_;
  Index label_ = 0;
  std::vector<Run> sides_; // runs whose label is whether their class is the free output's
  std::vector<float> gaps_;
  std::vector<double> constants_, totals_, tried_;
};
} // namespace domainshift
