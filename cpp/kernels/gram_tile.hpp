// One tile of a Gram matrix: products or distances, then the kernel's function while it is hot.
#pragma once
#include "kernels/column_index.hpp"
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
  // Both are very sparse, or one is and the other is dense.
  bool by_index, by_lookup;
  std::vector<T> centre;

  GramProblem(const Rows<T> &x, const Rows<T> &y, Kernel kernel)
      : x(x), y(y), kernel(kernel),
        by_index(x.sparse() && y.sparse() && x.density() * y.density() < 0.01),
        by_lookup(x.sparse() != y.sparse() && x.density() * y.density() < 0.02) {
    if (by_index || by_lookup || !kernel.euclidean())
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
    const double depth =
        by_index || by_lookup ? 16 * x.density() * y.density() * x.cols : 2.0 * x.cols;
    return double(std::max<Index>(x.rows, 8)) * std::max<Index>(y.rows, 8) * (depth + 48);
  }

  // The same problem with x and y swapped, and the same centre.
  GramProblem transposed() const {
    GramProblem result = *this;
    std::swap(result.x, result.y);
    return result;
  }
};

// Each thread has one. It packs or indexes a block of y once, and then streams rows of x past it.
template <class T> class GramTile {
public:
  // A packed block of this width and depth fills half of a second-level cache.
  static constexpr Index width = 2048 / sizeof(T), depth = 256;

  explicit GramTile(const GramProblem<T> &problem) : p_(problem), depths_(problem.x.cols, depth) {}

  void compute(Range rows, Range cols, View<T> out) {
    x_norms_.assign(rows.size(), 0);
    if (p_.by_index)
      sparse_tile(rows, cols, out);
    else if (p_.by_lookup)
      mixed_tile(rows, cols, out);
    else
      dense_tile(rows, cols, out);
    held_ = cols;
  }

  // For a y that is x: takes the squared norms of all centred rows, for `finish_lower_row`.
  void hold_norms(const std::vector<T> &norms) {
    y_norms_ = norms;
    finish_y_norms();
  }

  // Turns row i of the lower triangle of the centred rows' products into values of the kernel.
  void finish_lower_row(Index i, T *row) {
    const bool euclidean = p_.kernel.euclidean();
    finish_row(i, row[i], {0, i + !euclidean}, row);
    if (euclidean)
      row[i] = p_.kernel.decays() ? T(1 - p_.kernel.offset) : 0;
  }

private:
  // A distance below this share of the two norms has lost too many digits.
  static constexpr T cancellation = sizeof(T) == 4 ? T(4e-3) : T(1e-5);
  // Rows longer than this are packed again for each tile, to bound the memory.
  static constexpr Index longest_held = 4096;

  const GramProblem<T> &p_;
  const Blocks depths_;
  Range held_{0, 0};
  Buffer<T> x_scratch_, y_scratch_, panels_;
  std::vector<T> x_norms_, y_norms_;
  T largest_y_norm_ = 0;
  ColumnIndex<T> y_by_column_;
  std::vector<double> sums_;

  View<const T> centred(const Rows<T> &z, Range block, Range part, Buffer<T> &scratch, T *norms) {
    const auto tile = z.tile(block, part, p_.centre.empty() ? nullptr : p_.centre.data(), scratch);
    if (p_.kernel.euclidean() || p_.kernel.kind == KernelKind::cosine)
      loops<T>().add_squared_norms(tile.data, tile.row_stride, tile.rows, tile.cols, norms);
    return tile;
  }

  void pack_panels(Range cols, Range part, Index panel_width, T *panels) {
    for (Index j = 0; j < cols.size(); j += panel_width) {
      const Range some{cols.begin + j, std::min(cols.end, cols.begin + j + panel_width)};
      const View<T> panel{panels + j * part.size(), part.size(), panel_width, panel_width, 1};
      if (some.size() < panel_width)
        fill(panel, 0);
      copy_transposed<T>(centred(p_.y, some, part, y_scratch_, &y_norms_[j]),
                         panel.take_cols({0, some.size()}));
    }
  }

  // The sums of one strip, in pieces between which the `next` rows of x are fetched: packing them
  // would otherwise wait for memory, and fetching all at once would too.
  void sweep(View<const T> strip, const T *panels, bool accumulate, Range next, Range part,
             View<T> out) const {
    const Loops<T> &loop = loops<T>();
    const auto starts = strip_of(strip, 0, 0);
    const bool fetches = !p_.x.sparse() && !p_.x.by_columns() && p_.x.cols >= 32;
    const Index piece = fetches ? std::max<Index>(2 * loop.panel_width, width / 4) : out.cols;
    const Index rows_each = next.size() * piece / out.cols + 1;
    for (Index j = 0; j < out.cols; j += piece) {
      for (Index r = 0; fetches && r < rows_each && next.size() > 0; ++r)
        loop.fetch(&p_.x.dense(next.begin++, part.begin), part.size());
      loop.strip_sums(p_.kernel.manhattan(), starts.data(), 1, strip.rows, strip.cols,
                      panels + j * strip.cols, std::min(piece, out.cols - j), accumulate,
                      out.data + j, out.row_stride);
    }
  }

  void dense_tile(Range rows, Range cols, View<T> out) {
    const Loops<T> &loop = loops<T>();
    const bool holds = p_.x.cols <= longest_held, packs = !holds || cols != held_;
    const Index padded = (cols.size() + loop.panel_width - 1) / loop.panel_width * loop.panel_width;
    const View<T> slots = panels_.shaped(holds ? depths_.count : 1, padded * depths_.size);
    if (packs)
      y_norms_.assign(cols.size(), 0);
    for (Index k = 0; k < depths_.count; ++k) {
      const bool last = k + 1 == depths_.count;
      T *panels = slots.row(holds ? k : 0);
      if (packs)
        pack_panels(cols, depths_[k], loop.panel_width, panels);
      if (packs && last)
        finish_y_norms();
      for (Index i = 0; i < out.rows; i += strip_height) {
        const Range strip{rows.begin + i, std::min(rows.end, rows.begin + i + strip_height)};
        const auto a = centred(p_.x, strip, depths_[k], x_scratch_, &x_norms_[i]);
        const Range next{strip.end, std::min(rows.end, strip.end + strip_height)};
        sweep(a, panels, k > 0, next, depths_[k], out.take_rows({i, i + a.rows}));
        for (Index r = i; last && r < i + a.rows; ++r)
          finish_row(rows.begin + r, x_norms_[r], cols, out.row(r));
      }
    }
  }

  void index_columns(Range block) {
    y_by_column_.assign(p_.y, block);
    y_norms_.resize(block.size());
    for (Index j = 0; j < block.size(); ++j)
      y_norms_[j] = sparse_norm(p_.y, block.begin + j);
    finish_y_norms();
  }

  T sparse_norm(const Rows<T> &z, Index i) const {
    return norm(z.values + z.starts[i], z.entries(i).size());
  }

  T norm(const T *values, Index count) const {
    const bool manhattan = p_.kernel.manhattan();
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index k = 0; k < count; ++k)
      sum += manhattan ? std::abs(values[k]) : double(values[k]) * values[k];
    return T(sum);
  }

  // An L1 distance is the two L1 norms less twice the overlaps, as a squared distance is the two
  // squared norms less twice the products, so both finish alike.
  static double overlap(double u, double v) {
    return (std::abs(u) + std::abs(v) - std::abs(u - v)) / 2;
  }

  // Each dense row stays in cache while the sparse rows look their columns up in it.
  void mixed_tile(Range rows, Range cols, View<T> out) {
    const bool flip = p_.x.sparse(), manhattan = p_.kernel.manhattan();
    const Rows<T> &dense = flip ? p_.y : p_.x, &sparse = flip ? p_.x : p_.y;
    const Range outer = flip ? cols : rows, inner = flip ? rows : cols;
    const View<T> sums = flip ? out.t() : out;
    y_norms_.assign(cols.size(), 0);
    for (Index j = 0; j < inner.size(); ++j)
      (flip ? x_norms_ : y_norms_)[j] = sparse_norm(sparse, inner.begin + j);
    for (Index i = 0; i < outer.size(); ++i) {
      const T *row =
          dense.tile({outer.begin + i, outer.begin + i + 1}, {0, dense.cols}, nullptr, x_scratch_)
              .data;
      if (p_.kernel.kind != KernelKind::linear && p_.kernel.kind != KernelKind::polynomial)
        (flip ? y_norms_ : x_norms_)[i] = norm(row, dense.cols);
      for (Index j = 0; j < inner.size(); ++j) {
        const Range e = sparse.entries(inner.begin + j);
        T &sum = sums(i, j) = 0;
        if (!manhattan)
          loops<T>().add_combination(sparse.values + e.begin, sparse.columns + e.begin, e.size(),
                                     row, 1, 1, &sum);
        for (Index k = e.begin; manhattan && k < e.end; ++k)
          sum += T(overlap(sparse.values[k], row[sparse.columns[k]]));
      }
    }
    finish_y_norms();
    for (Index i = 0; i < out.rows; ++i)
      finish_row(rows.begin + i, x_norms_[i], cols, out.row(i));
  }

  void sparse_tile(Range rows, Range cols, View<T> out) {
    if (cols != held_)
      index_columns(cols);
    for (Index i = rows.begin; i < rows.end; ++i) {
      sums_.assign(cols.size(), 0);
      for (auto [e, end] = p_.x.entries(i); e < end; ++e) {
        const double v = p_.x.values[e];
        const auto entries = y_by_column_[p_.x.columns[e]];
        if (p_.kernel.manhattan())
          for (const auto &entry : entries)
            sums_[entry.row] += overlap(entry.value, v);
        else
          for (const auto &entry : entries)
            sums_[entry.row] += entry.value * v;
      }
      std::copy(sums_.begin(), sums_.end(), out.row(i - rows.begin));
      finish_row(i, sparse_norm(p_.x, i), cols, out.row(i - rows.begin));
    }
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
    const T *other = y.tile({j, j + 1}, all, nullptr, y_scratch_).data;
    const auto gaps = x.tile({i, i + 1}, all, other, x_scratch_);
    return norm(gaps.data, gaps.cols);
  }

  static T inverse_root(T norm) { return norm > 0 ? 1 / std::sqrt(norm) : 0; }

  void finish_y_norms() {
    largest_y_norm_ = *std::max_element(y_norms_.begin(), y_norms_.end());
    if (p_.kernel.kind == KernelKind::cosine)
      std::transform(y_norms_.begin(), y_norms_.end(), y_norms_.begin(), inverse_root);
  }

  void finish_row(Index i, T x_norm, Range cols, T *row) {
    const Kernel &kernel = p_.kernel;
    const Loops<T> &loop = loops<T>();
    const Index n = cols.size();
    if (kernel.euclidean() || (kernel.manhattan() && (p_.by_index || p_.by_lookup))) {
      // With smaller norms than this, what cancellation does to the kernel is harmless.
      const T harmless = kernel.decays() ? T(1 / (kernel.gamma * cancellation)) : 0;
      const T most = x_norm + largest_y_norm_;
      if (kernel.decays() && most <= harmless)
        return loop.decay_dots(row, n, x_norm, y_norms_.data(), T(kernel.gamma), T(kernel.offset));
      const bool close =
          loop.dots_to_distances(row, n, x_norm, y_norms_.data(), cancellation * most);
      for (Index j = 0; close && j < n; ++j)
        if (const T norms = x_norm + y_norms_[j]; row[j] < cancellation * norms && norms > harmless)
          row[j] = distance_by_differences(i, cols.begin + j);
    }
    if (kernel.decays()) {
      loop.decay(row, n, T(kernel.gamma), T(kernel.offset), row);
    } else if (kernel.kind == KernelKind::polynomial) {
      loop.polynomial(row, n, T(kernel.gamma), T(kernel.coef0), kernel.degree);
    } else if (kernel.kind == KernelKind::cosine) {
      const T scale = inverse_root(x_norm);
      for (Index j = 0; j < n; ++j)
        row[j] = row[j] * scale * y_norms_[j];
    }
  }
};
} // namespace domainshift
