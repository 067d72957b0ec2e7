// One tile of a Gram matrix: products or distances, then the kernel's function while it is hot.
#pragma once
#include "kernels/products.hpp"
#include <vector>

namespace domainshift {

enum class KernelKind { linear, polynomial, cosine, rbf, laplacian, squared_distance, l1_distance };

struct Kernel {
  KernelKind kind;
  double gamma;
  int degree;
  double coef0;
  // Subtracted from rbf and laplacian values. With 1, a nearly flat kernel keeps its digits.
  double offset;

  bool euclidean() const { return kind == KernelKind::rbf || kind == KernelKind::squared_distance; }
  bool manhattan() const {
    return kind == KernelKind::laplacian || kind == KernelKind::l1_distance;
  }
  bool decays() const { return kind == KernelKind::rbf || kind == KernelKind::laplacian; }
};

// What all tiles of one Gram matrix share.
template <class T> struct GramProblem {
  Rows<T> x, y;
  Kernel kernel;
  bool by_index;
  std::vector<T> centre;

  GramProblem(const Rows<T> &x, const Rows<T> &y, Kernel kernel)
      : x(x), y(y), kernel(kernel),
        by_index(x.sparse() && y.sparse() && x.density() * y.density() < 0.01) {
    if (by_index || !kernel.euclidean())
      return;
    // Norms less products cancel far from the origin; any point amid the rows is a cure.
    const Index count = std::min<Index>(y.rows, 32);
    centre.resize(y.cols);
    std::vector<T> row(y.cols);
    for (Index i = 0; i < count; ++i) {
      y.copy_row(i * y.rows / count, {0, y.cols}, nullptr, row.data());
      for (Index k = 0; k < y.cols; ++k)
        centre[k] += row[k] / T(count);
    }
  }

  double work() const {
    const double depth = by_index ? 16 * x.density() * y.density() * x.cols : 2.0 * x.cols;
    return double(std::max<Index>(x.rows, 8)) * std::max<Index>(y.rows, 8) * (depth + 48);
  }
  // Shallow tiles are bound by the cache, deep ones by the cost of packing.
  Index tile_side() const {
    if (by_index)
      return 512;
    return x.cols <= 128 || kernel.manhattan() ? 256 : 640;
  }
};

// Each thread has one, for its scratch memory.
template <class T> class GramTile {
public:
  explicit GramTile(const GramProblem<T> &problem) : p_(problem) {}

  void compute(Range rows, Range cols, View<T> out) {
    x_norms_.assign(rows.size(), 0);
    y_norms_.assign(cols.size(), 0);
    if (p_.by_index)
      sparse_terms(rows, cols, out);
    else
      dense_terms(rows, cols, out);
    finish(rows, cols, out);
  }

private:
  // A distance below this share of the two norms has lost too many digits.
  static constexpr T cancellation = sizeof(T) == 4 ? T(4e-3) : T(1e-5);

  const GramProblem<T> &p_;
  Buffer<T> x_packed_, y_packed_, y_transposed_;
  std::vector<T> x_norms_, y_norms_;
  // The sparse rows of the current row block, listed by column.
  struct Entry {
    std::int32_t row;
    T value;
  };
  Range indexed_{0, 0};
  std::vector<Index> column_starts_;
  std::vector<Entry> entries_;
  std::vector<double> sums_;

  void dense_terms(Range rows, Range cols, View<T> out) {
    const Kernel &kernel = p_.kernel;
    const T *centre = p_.centre.empty() ? nullptr : p_.centre.data();
    const Blocks depths(p_.x.cols, kernel.manhattan() ? 128 : 512);
    if (kernel.manhattan())
      fill(out, 0);
    for (Index k = 0; k < depths.count; ++k) {
      const auto a = p_.x.tile(rows, depths[k], centre, x_packed_);
      const auto b = p_.y.tile(cols, depths[k], centre, y_packed_);
      if (kernel.manhattan()) {
        const View<T> columns = y_transposed_.shaped(b.cols, b.rows);
        copy_transposed<T>(b, columns);
        for (Index i = 0; i < a.rows; ++i)
          loops<T>().add_l1_distances(a.row(i), a.cols, columns.data, b.rows, out.row(i));
        continue;
      }
      blas::gemm<T>(1, a, b.t(), k ? 1 : 0, out);
      if (kernel.euclidean() || kernel.kind == KernelKind::cosine) {
        loops<T>().add_squared_norms(a.data, a.row_stride, a.rows, a.cols, x_norms_.data());
        loops<T>().add_squared_norms(b.data, b.row_stride, b.rows, b.cols, y_norms_.data());
      }
    }
  }

  void index_columns(Range rows) {
    const Rows<T> &x = p_.x;
    column_starts_.assign(x.cols + 2, 0);
    for (Index e = x.starts[rows.begin]; e < x.starts[rows.end]; ++e)
      ++column_starts_[Index(x.columns[e]) + 2];
    for (Index k = 2; k < x.cols + 2; ++k)
      column_starts_[k] += column_starts_[k - 1];
    entries_.resize(column_starts_.back());
    for (Index i = 0; i < rows.size(); ++i)
      for (auto [e, end] = x.entries(rows.begin + i); e < end; ++e)
        entries_[column_starts_[Index(x.columns[e]) + 1]++] = {std::int32_t(i), x.values[e]};
    indexed_ = rows;
  }

  T sparse_norm(const Rows<T> &z, Index i) const {
    double sum = 0;
    for (auto [e, end] = z.entries(i); e < end; ++e)
      sum += p_.kernel.manhattan() ? std::abs(z.values[e]) : double(z.values[e]) * z.values[e];
    return T(sum);
  }

  // An L1 distance is the two L1 norms less twice the overlap, as a squared distance is the two
  // squared norms less twice the product, so both finish alike.
  void sparse_terms(Range rows, Range cols, View<T> out) {
    if (rows != indexed_)
      index_columns(rows);
    for (Index i = 0; i < rows.size(); ++i)
      x_norms_[i] = sparse_norm(p_.x, rows.begin + i);
    const View<T> columns = y_transposed_.shaped(cols.size(), rows.size());
    for (Index j = 0; j < cols.size(); ++j) {
      y_norms_[j] = sparse_norm(p_.y, cols.begin + j);
      sums_.assign(rows.size(), 0);
      for (auto [e, end] = p_.y.entries(cols.begin + j); e < end; ++e) {
        const double v = p_.y.values[e];
        const Entry *entry = entries_.data() + column_starts_[p_.y.columns[e]];
        const Entry *last = entries_.data() + column_starts_[Index(p_.y.columns[e]) + 1];
        if (p_.kernel.manhattan())
          for (; entry < last; ++entry)
            sums_[entry->row] +=
                (std::abs(entry->value) + std::abs(v) - std::abs(entry->value - v)) / 2;
        else
          for (; entry < last; ++entry)
            sums_[entry->row] += entry->value * v;
      }
      std::copy(sums_.begin(), sums_.end(), columns.row(j));
    }
    copy_transposed<T>(columns, out);
  }

  T distance_by_differences(Index i, Index j) {
    const Rows<T> &x = p_.x, &y = p_.y;
    double sum = 0;
    if (p_.by_index) {
      auto [a, a_end] = x.entries(i);
      auto [b, b_end] = y.entries(j);
      while (a < a_end || b < b_end) {
        const bool in_x = b == b_end || (a < a_end && x.columns[a] <= y.columns[b]);
        const bool in_y = a == a_end || (b < b_end && y.columns[b] <= x.columns[a]);
        const double gap = (in_x ? double(x.values[a++]) : 0) - (in_y ? y.values[b++] : 0);
        sum += p_.kernel.manhattan() ? std::abs(gap) : gap * gap;
      }
      return T(sum);
    }
    const Range all{0, x.cols};
    const T *other = y.tile({j, j + 1}, all, nullptr, y_packed_).data;
    const auto gaps = x.tile({i, i + 1}, all, other, x_packed_);
    T distance = 0;
    loops<T>().add_squared_norms(gaps.data, 0, 1, gaps.cols, &distance);
    return distance;
  }

  void finish(Range rows, Range cols, View<T> out) {
    const Kernel &kernel = p_.kernel;
    const Loops<T> &loop = loops<T>();
    const bool from_norms = kernel.euclidean() || (kernel.manhattan() && p_.by_index);
    // With smaller norms than this, the error that cancellation leaves in the kernel is harmless.
    const T harmless = kernel.decays() ? T(1 / (kernel.gamma * cancellation)) : 0;
    const T largest = *std::max_element(y_norms_.begin(), y_norms_.end());
    if (kernel.kind == KernelKind::cosine)
      for (auto *norms : {&x_norms_, &y_norms_})
        for (T &norm : *norms)
          norm = norm > 0 ? 1 / std::sqrt(norm) : 0;

    for (Index i = 0; i < out.rows; ++i) {
      T *row = out.row(i);
      const T x_norm = x_norms_[i];
      if (from_norms) {
        loop.dots_to_distances(row, out.cols, x_norm, y_norms_.data());
        for (Index j = 0; x_norm + largest > harmless && j < out.cols; ++j)
          if (const T norms = x_norm + y_norms_[j];
              row[j] < cancellation * norms && norms > harmless)
            row[j] = distance_by_differences(rows.begin + i, cols.begin + j);
      }
      if (kernel.decays())
        loop.decay(row, out.cols, T(kernel.gamma), T(kernel.offset), row);
      else if (kernel.kind == KernelKind::polynomial)
        loop.polynomial(row, out.cols, T(kernel.gamma), T(kernel.coef0), kernel.degree);
      else if (kernel.kind == KernelKind::cosine)
        for (Index j = 0; j < out.cols; ++j)
          row[j] *= x_norm * y_norms_[j];
    }
  }
};
} // namespace domainshift
