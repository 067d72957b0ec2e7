// Labelled rows that are multiplied by many sets of coefficients, a cached block at a time.
#pragma once
#include "kernels/products.hpp"
#include <vector>

namespace domainshift {

// Consecutive rows with one group and one class.
struct Run {
  Range rows;
  Index group, label;
};

// The runs of some rows, counted from the first of them.
inline std::vector<Run> find_runs(const std::int64_t *groups, const std::int64_t *labels,
                                  Index count) {
  std::vector<Run> runs;
  for (Index i = 0; i < count; ++i) {
    if (i == 0 || groups[i] != groups[i - 1] || labels[i] != labels[i - 1])
      runs.push_back({{i, i}, Index(groups[i]), Index(labels[i])});
    ++runs.back().rows.end;
  }
  return runs;
}

// out += factor times values
inline void add_multiple(float factor, const float *values, Index n, float *out) {
  const int only = 0;
  loops<float>().add_combination(&factor, &only, 1, values, 0, n, out);
}

// The same for a row that is sparse or contiguous.
inline void add_row(float factor, const Rows<float> &x, Index i, float *out) {
  if (!x.sparse())
    return add_multiple(factor, x.dense.row(i), x.cols, out);
  for (auto [e, end] = x.entries(i); e < end; ++e)
    out[x.columns[e]] += factor * x.values[e];
}

// Any order of rows is right; sorted by group and class is fast. The division into blocks and
// shares depends on the shape alone, so sums over them do not depend on the thread count.
class LabelledRows {
public:
  static constexpr Index block_rows = 256;

  LabelledRows() = default;
  LabelledRows(const Rows<float> &x, const std::int64_t *groups, const std::int64_t *labels)
      : x_(x), runs_((x.rows + block_rows - 1) / block_rows) {
    for (Index block = 0; block < blocks(); ++block) {
      const Range rows = range(block);
      runs_[block] = find_runs(groups + rows.begin, labels + rows.begin, rows.size());
    }
    if (!x.very_sparse())
      pack_panels();
  }

  Index blocks() const { return Index(runs_.size()); }
  const std::vector<Run> &runs(Index block) const { return runs_[block]; }
  double work(Index outputs) const { return (2 * x_.stored() + 16.0 * x_.rows) * outputs; }

  // Lays out the coefficients, one output a row, as `logits` reads them.
  void use(Input<float> coefficients) {
    coefficients_ = coefficients;
    if (x_.very_sparse()) {
      by_feature_ = transposed_.shaped(coefficients.cols, coefficients.rows);
      copy_transposed<float>(coefficients, by_feature_);
    }
  }

  // One row for each output, and one column for each row of the block.
  View<float> logits(Index block, Buffer<float> &memory) const {
    const Range rows = range(block);
    const Index outputs = coefficients_.rows;
    const View<float> both = memory.shaped(2 * outputs, block_rows);
    const View<float> out = both.block({0, outputs}, {0, rows.size()});
    if (x_.very_sparse()) {
      const View<float> by_row{both.row(outputs), rows.size(), outputs, outputs, 1};
      fill(by_row, 0);
      for (Index i = 0; i < rows.size(); ++i)
        x_.add_row_product(rows.begin + i, by_feature_, by_row.row(i));
      copy_transposed<float>(by_row, out);
      return out;
    }
    // Narrow panels stay in cache together; wide ones are finished one at a time.
    const Index together = x_.cols <= 64 ? block_rows : loops<float>().panel_width;
    for (Index i = 0; i < rows.size(); i += together)
      for (Index first = 0; first < outputs; first += strip_height) {
        const Index count = std::min<Index>(strip_height, outputs - first);
        const float *strip[strip_height];
        for (Index r = 0; r < count; ++r)
          strip[r] = coefficients_.row(first + r);
        loops<float>().strip_sums(
            false, strip, 1, count, x_.cols, panels_ + (rows.begin + i) * x_.cols,
            std::min(together, rows.size() - i), false, &out(first, i), out.row_stride);
      }
    return out;
  }

  // sums += weights times the block's rows
  void add_weighted(Index block, Input<float> weights, View<float> sums,
                    Buffer<float> &scratch) const {
    const Range rows = range(block);
    if (!x_.very_sparse())
      return blas::gemm<float>(1, weights, x_.tile(rows, {0, x_.cols}, nullptr, scratch), 1, sums);
    for (Index r = 0; r < sums.rows; ++r)
      for (Index i = 0; i < rows.size(); ++i)
        add_row(weights(r, i), x_, rows.begin + i, sums.row(r));
  }

private:
  Range range(Index block) const {
    return {block * block_rows, std::min(x_.rows, (block + 1) * block_rows)};
  }

  void pack_panels() {
    const Index width = loops<float>().panel_width, count = (x_.rows + width - 1) / width;
    float *panels = storage_.sized(count * width * x_.cols);
    parallel_with_state(count, work_per_value * x_.rows * x_.cols, [&] {
      return [&, scratch = Buffer<float>()](Index p, Worker &) mutable {
        const Range rows{p * width, std::min(x_.rows, (p + 1) * width)};
        const View<float> panel{panels + rows.begin * x_.cols, x_.cols, width, width, 1};
        if (rows.size() < width)
          fill(panel, 0);
        copy_transposed<float>(x_.tile(rows, {0, x_.cols}, nullptr, scratch),
                               panel.take_cols({0, rows.size()}));
      };
    });
    panels_ = panels;
  }

  Rows<float> x_;
  std::vector<std::vector<Run>> runs_;
  Buffer<float> storage_, transposed_;
  const float *panels_ = nullptr;
  View<const float> coefficients_;
  View<float> by_feature_;
};
} // namespace domainshift
