// The products of x with y in strips of whole rows, for work that needs a row's sum before it can
// use the row.
#pragma once
#include "kernels/gram_tile.hpp"

namespace domainshift {

// The length of a row that is padded to whole vectors of every instruction set.
inline Index padded_length(Index length) { return (length + 15) / 16 * 16; }

template <class T> class ProductStrips {
public:
  // Every loop has this many tasks, some perhaps empty, so that the team of threads keeps its size.
  static constexpr Index most_lanes = 64;

  ProductStrips(const Rows<T> &x, const Rows<T> &y)
      : problem_(x, y, {KernelKind::linear, 1, 1, 0, 0}), depths_(x.cols, GramTile<T>::depth),
        cols_(y.rows) {
    // A dense y is packed once for all strips and threads, unless there is only one strip.
    const bool packs = !y.sparse() && !problem_.by_lookup && x.rows > lowest;
    // Taller strips read y less often, and lower ones stay in cache.
    const Index wanted = problem_.by_index ? 1 : packs ? x.cols / 32 : 8;
    height_ = lowest * std::clamp<Index>(std::min(wanted, (1 << 21) / (lowest * cols_)), 1, 8);
    count_ = (x.rows + height_ - 1) / height_;
    // Each lane may keep a sum for every column. Their number depends on the sizes alone.
    const Index affordable = std::min(x.rows / 128, (1 << 21) / cols_);
    lanes_ = std::min(count_, std::clamp<Index>(affordable / 8 * 8, 8, most_lanes));
    if (packs)
      pack(y);
  }

  Index lanes() const { return lanes_; }
  double work() const { return problem_.work(); }

  // Each thread has one.
  class Maker {
  public:
    explicit Maker(const ProductStrips &strips) : s_(strips), tiles_(strips.problem_) {}

    // Space for a strip, with padded rows.
    View<T> scratch(Range rows) { return scratch_.shaped(rows.size(), padded_length(s_.cols_)); }

    void compute(Range rows, View<T> out) {
      const Index width = s_.problem_.by_index ? s_.cols_ : GramTile<T>::width;
      for (Index j = 0; j < s_.cols_; j += width) {
        const Range cols{j, std::min(s_.cols_, j + width)};
        if (s_.panels_.data)
          from_panels(rows, cols, out.take_cols(cols));
        else
          tiles_.compute(rows, cols, out.take_cols(cols));
      }
    }

  private:
    const ProductStrips &s_;
    GramTile<T> tiles_;
    Buffer<T> scratch_, x_scratch_;

    void from_panels(Range rows, Range cols, View<T> out) {
      for (Index k = 0; k < s_.depths_.count; ++k) {
        const auto a = s_.problem_.x.tile(rows, s_.depths_[k], nullptr, x_scratch_);
        for (Index i = 0; i < a.rows; i += strip_height)
          loops<T>().strip_sums(
              false, strip_of(a, i, 0).data(), 1, std::min<Index>(strip_height, a.rows - i), a.cols,
              s_.panels_.row(k) + cols.begin * a.cols, out.cols, k > 0, out.row(i), out.row_stride);
      }
    }
  };

  // Calls body(rows, lane, maker) for each strip, and in order within a lane.
  template <class Body> void run(double work, Body body, bool last_lane_first = false) const {
    parallel_with_state(most_lanes, work, [&] {
      return [&, maker = Maker(*this)](Index task, Worker &worker) mutable {
        const Index lane = last_lane_first ? most_lanes - 1 - task : task;
        const Index end = std::min(count_, (lane + 1) * count_ / lanes_);
        for (Index s = lane * count_ / lanes_; s < end && !worker.cancelled(); ++s)
          body(Range{s * height_, std::min(problem_.x.rows, (s + 1) * height_)}, lane, maker);
      };
    });
  }

private:
  static constexpr Index lowest = 2 * strip_height;

  GramProblem<T> problem_;
  Blocks depths_;
  Index cols_, height_, count_, lanes_;
  Buffer<T> storage_;
  View<T> panels_;

  void pack(const Rows<T> &y) {
    const Index width = loops<T>().panel_width, count = (y.rows + width - 1) / width;
    panels_ = storage_.shaped(depths_.count, count * width * depths_.size);
    parallel_for(most_lanes, work_per_value * y.stored(), [&](Index task) {
      Buffer<T> scratch;
      for (Index p = task * count / most_lanes; p < (task + 1) * count / most_lanes; ++p)
        for (Index k = 0; k < depths_.count; ++k) {
          const Range some{p * width, std::min(y.rows, (p + 1) * width)}, part = depths_[k];
          const View<T> panel{panels_.row(k) + some.begin * part.size(), part.size(), width, width};
          if (some.size() < width)
            fill(panel, 0);
          copy_transposed<T>(y.tile(some, part, nullptr, scratch),
                             panel.take_cols({0, some.size()}));
        }
    });
  }
};
} // namespace domainshift
