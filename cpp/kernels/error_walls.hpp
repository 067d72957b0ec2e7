// Straight motion of a linear classifier that is reflected wherever one more wrong row would take
// a group over its limit.
//
// Every logit is linear in time, so the moment at which a row's own logit crosses another is known
// exactly. A reflection changes the velocity along one row, and so the logits' velocities by one
// row of the Gram matrix: its cost does not depend on the number of features.
#pragma once
#include "kernels/labelled_rows.hpp"
#include <tuple>

namespace domainshift {

struct Walls {
  Rows<float> x;
  const std::int64_t *groups, *labels;
  std::vector<Run> runs; // of one class, whatever the group
  std::vector<double> limits;
  View<const float> gram; // of the rows, with each feature times its scale
};

// The state of one chain. Two classes have one output, against a logit of zero for class 0.
class Billiard {
public:
  // Both hold one row for each output. The caller fills them before `start` and `drift`.
  Billiard(const Walls &walls, View<float> logits, View<float> speeds)
      : walls_(walls), logits_(logits), speeds_(speeds), classes_(std::max<Index>(2, logits.rows)),
        zeros_(logits.rows == 1 ? logits.cols : 0), behind_(logits.rows * logits.cols),
        rivals_ahead_(logits.cols), errors_(walls.limits.size()),
        pushes_(2 * logits.rows * walls.x.cols) {}

  double work = 0;

  void start() {
    std::fill(rivals_ahead_.begin(), rivals_ahead_.end(), 0);
    std::fill(errors_.begin(), errors_.end(), 0);
    for_each_pair([&](const Run &run, Index rival) {
      const float *own = of(logits_, run.label), *other = of(logits_, rival);
      std::int32_t *behind = flags(rival);
      for (auto [i, end] = run.rows; i < end; ++i) {
        behind[i] = -!(own[i] > other[i]);
        rivals_ahead_[i] -= behind[i];
      }
    });
    for (Index i = 0; i < logits_.cols; ++i)
      errors_[walls_.groups[i]] += rivals_ahead_[i] > 0;
  }

  // Adds the effect of the reflections within `duration` to a point that has moved freely for that
  // long, and to its momentum. Returns false if there were too many to follow.
  bool drift(double duration, const double *scales, double *point, double *momentum,
             Worker &worker) {
    std::fill(pushes_.begin(), pushes_.end(), 0.0f);
    Index allowed = most_reflections(duration);
    for (double left = duration; left > 0;) {
      const float window = float(std::min(window_, left));
      left = window_ < left ? left - window : 0;
      const Index reflections = cross_window(window, left, allowed);
      if ((allowed -= reflections) < 0 || worker.cancelled())
        return false;
      if (left > 0 || reflections > reflections_per_window)
        window_ *= std::clamp((reflections_per_window + 4.0) / (reflections + 4), 0.5, 2.0);
    }
    const Index size = logits_.rows * walls_.x.cols;
    for (Index j = 0; j < size; ++j) {
      momentum[j] += scales[j] * pushes_[j];
      point[j] += scales[j] * scales[j] * pushes_[size + j];
    }
    return true;
  }

private:
  static constexpr Index reflections_per_window = 2;

  // Times count from the window's end, so they are negative.
  struct Crossing {
    float time;
    std::int32_t is_loss, row, rival;
    // Equal rows cross together. Taking their gains first treats both directions alike.
    bool operator<(const Crossing &other) const {
      return std::tie(time, is_loss) < std::tie(other.time, other.is_loss);
    }
  };

  Index most_reflections(double duration) const {
    return 200 + Index(50 * duration * double(logits_.rows * walls_.x.cols));
  }

  // Moves the logits to the end of a window, and then mends them at each reflection within it.
  Index cross_window(float window, double afterwards, Index allowed) {
    for (Index k = 0; k < logits_.rows; ++k)
      add_multiple(window, speeds_.row(k), logits_.cols, logits_.row(k));
    crossings_.clear();
    for_each_pair([&](const Run &run, Index rival) { find_crossings(run, rival); });
    float now = -window;
    for (Index reflections = 0; reflections <= allowed; ++reflections) {
      std::sort(crossings_.begin(), crossings_.end());
      auto next = crossings_.begin();
      while (next != crossings_.end() && pass(*next))
        ++next;
      work += 800.0 * double(crossings_.size());
      if (next == crossings_.end())
        return reflections;
      const Crossing wall = *next;
      const Index label = walls_.labels[wall.row];
      crossings_.erase(crossings_.begin(), next);
      now = std::max(now, wall.time);
      reflect(wall.row, label, wall.rival, -now, afterwards);
      const auto has_changed = [&](Index own, Index rival) {
        return own == label || own == wall.rival || rival == label || rival == wall.rival;
      };
      std::erase_if(crossings_,
                    [&](const Crossing &c) { return has_changed(walls_.labels[c.row], c.rival); });
      for_each_pair([&](const Run &run, Index rival) {
        if (has_changed(run.label, rival))
          find_crossings(run, rival);
      });
    }
    return allowed + 1;
  }

  // Lists the rows that end the window on the other side of a rival.
  void find_crossings(const Run &run, Index rival) {
    const float *own = of(logits_, run.label), *other = of(logits_, rival);
    const float *own_speeds = of(speeds_, run.label), *other_speeds = of(speeds_, rival);
    const std::int32_t *behind = flags(rival);
    const auto next = [&, find = loops<float>().first_other_sign](Index i) {
      return i + find(own + i, other + i, behind + i, run.rows.end - i);
    };
    for (Index i = next(run.rows.begin); i < run.rows.end; i = next(i + 1)) {
      // By rounding, a row that has just been reflected can seem to be beyond its wall.
      const float speed = own_speeds[i] - other_speeds[i];
      if (behind[i] ? speed > 0 : speed < 0)
        crossings_.push_back(
            {(other[i] - own[i]) / speed, !behind[i], std::int32_t(i), std::int32_t(rival)});
    }
    work += 10.0 * run.rows.size() + 600;
  }

  bool pass(const Crossing &crossing) {
    std::int32_t &ahead = rivals_ahead_[crossing.row];
    const Index group = walls_.groups[crossing.row];
    if (crossing.is_loss && ahead == 0 && errors_[group] + 1 > walls_.limits[group])
      return false;
    errors_[group] -= ahead > 0;
    ahead += crossing.is_loss ? 1 : -1;
    errors_[group] += ahead > 0;
    flags(crossing.rival)[crossing.row] = -crossing.is_loss;
    return true;
  }

  void reflect(Index row, Index label, Index rival, float remaining, double afterwards) {
    const float speed = of(speeds_, label)[row] - of(speeds_, rival)[row];
    const float push = -(logits_.rows == 1 ? 2 : 1) * speed / walls_.gram(row, row);
    for (const Index k : {label, rival}) {
      const Index output = k - (classes_ - logits_.rows), width = walls_.x.cols;
      if (output < 0)
        continue;
      const float signed_push = k == label ? push : -push;
      add_multiple(signed_push, walls_.gram.row(row), speeds_.cols, speeds_.row(output));
      add_multiple(signed_push * remaining, walls_.gram.row(row), logits_.cols,
                   logits_.row(output));
      add_row(signed_push, walls_.x, row, &pushes_[output * width]);
      add_row(float(signed_push * (remaining + afterwards)), walls_.x, row,
              &pushes_[(logits_.rows + output) * width]);
      work += 16.0 * logits_.cols + 8.0 * width + 4000;
    }
  }

  template <class Body> void for_each_pair(Body body) {
    for (const Run &run : walls_.runs)
      for (Index rival = 0; rival < classes_; ++rival)
        if (rival != run.label)
          body(run, rival);
  }

  const float *of(View<float> values, Index k) const {
    return values.rows > 1 ? values.row(k) : k == 1 ? values.data : zeros_.data();
  }

  // -1 where a row's own logit is not above this rival's, and otherwise 0
  std::int32_t *flags(Index rival) { return &behind_[logits_.rows > 1 ? rival * logits_.cols : 0]; }

  const Walls &walls_;
  View<float> logits_, speeds_;
  Index classes_;
  double window_ = 0.01;
  std::vector<float> zeros_;
  std::vector<std::int32_t> behind_, rivals_ahead_;
  std::vector<Index> errors_;
  std::vector<float> pushes_; // the sums of the reflections, and of each times the time after it
  std::vector<Crossing> crossings_;
};
} // namespace domainshift
