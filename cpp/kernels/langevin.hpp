// Langevin steps for a density exp(-U) restricted to a set, with all chains moving together.
//
// A model has one row of parameters for each chain, and provides:
//   void evaluate(Input<double> points, double *energies, View<double> gradients);
//   void keep_feasible(Input<double> points, std::vector<Index> &chains);
//   double work(Index chains) const;
#pragma once
#include "kernels/products.hpp"
#include <numeric>
#include <vector>

namespace domainshift {

// A symmetric square root of the proposal's covariance, applied to each run of `cols` parameters.
// With one row it is a diagonal.
struct Preconditioner {
  View<const double> root;

  void apply(Input<double> from, View<double> to) const {
    const Index width = root.cols, runs = from.rows * from.cols / width;
    if (root.rows > 1)
      return blas::gemm<double>(1, {from.data, runs, width, width, 1}, root, 0,
                                {to.data, runs, width, width, 1});
    for (Index run = 0; run < runs; ++run)
      for (Index j = 0; j < width; ++j)
        to.data[run * width + j] = from.data[run * width + j] * root.data[j];
  }
};

// The randomness of some steps and what to do at each. The caller draws it, so threads cannot
// change it.
struct Schedule {
  View<const float> normals;      // steps x (chains x parameters)
  View<const double> thresholds;  // steps x chains, the logarithms of uniform numbers
  const double *gains;            // how strongly each step tunes the step size
  const std::int64_t *kept_slots; // the row of `draws` that each step fills, or a negative number
};

template <class Model> class Langevin {
public:
  // With `exact`, moves pass a Metropolis test. Without, they are halved until they are feasible.
  Langevin(Model &model, Preconditioner preconditioner, View<double> points, bool exact)
      : model_(model), preconditioner_(preconditioner), points_(points), exact_(exact),
        energies_(points.rows), new_energies_(points.rows) {
    View<double> *views[] = {&slopes_, &new_slopes_, &proposals_, &moves_, &scratch_};
    for (int i = 0; i < 5; ++i)
      *views[i] = buffers_[i].shaped(points.rows, points.cols);
  }

  // Returns the number of full steps that were taken, over all chains.
  Index run(const Schedule &schedule, double &step_size, View<double> draws) {
    const SerialBlas scope(model_.work(points_.rows) * schedule.normals.rows);
    const double wanted = exact_ ? 0.4 : 0.8;
    Index taken = 0;
    evaluate(points_, energies_, slopes_);
    for (Index step = 0; step < schedule.normals.rows; ++step) {
      stop_if_interrupted();
      const float *normals = schedule.normals.row(step);
      propose(normals, step_size);
      const Index moved =
          exact_ ? metropolis(normals, schedule.thresholds.row(step), step_size) : line_search();
      taken += moved;
      step_size *= std::exp(schedule.gains[step] * (double(moved) / points_.rows - wanted));
      step_size = std::clamp(step_size, 1e-14, 0.5);
      if (const Index slot = schedule.kept_slots[step]; slot >= 0)
        std::copy_n(points_.data, size(), draws.row(slot));
    }
    return taken;
  }

private:
  static constexpr int most_halvings = 10;

  Index size() const { return points_.rows * points_.cols; }

  // A slope is a gradient times the preconditioner.
  void evaluate(Input<double> points, std::vector<double> &energies, View<double> slopes) {
    model_.evaluate(points, energies.data(), scratch_);
    preconditioner_.apply(scratch_, slopes);
  }

  void propose(const float *normals, double step_size) {
    const double spread = std::sqrt(2 * step_size);
    for (Index j = 0; j < size(); ++j)
      scratch_.data[j] = spread * normals[j] - step_size * slopes_.data[j];
    preconditioner_.apply(scratch_, moves_);
    for (Index j = 0; j < size(); ++j)
      proposals_.data[j] = points_.data[j] + moves_.data[j];
  }

  // The constraints cost most, so only proposals that pass the test are checked against them.
  Index metropolis(const float *normals, const double *thresholds, double step_size) {
    evaluate(proposals_, new_energies_, new_slopes_);
    const Index width = points_.cols;
    const double reach = std::sqrt(step_size / 2);
    chains_.clear();
    for (Index c = 0; c < points_.rows; ++c) {
      const double *before = slopes_.row(c), *after = new_slopes_.row(c);
      double correction = 0;
#pragma omp simd reduction(+ : correction)
      for (Index j = 0; j < width; ++j) {
        const double pull = reach * (before[j] + after[j]);
        correction += pull * (normals[c * width + j] - pull / 2);
      }
      if (thresholds[c] < energies_[c] - new_energies_[c] + correction)
        chains_.push_back(c);
    }
    model_.keep_feasible(proposals_, chains_);
    for (const Index c : chains_) {
      std::copy_n(proposals_.row(c), width, points_.row(c));
      std::copy_n(new_slopes_.row(c), width, slopes_.row(c));
      energies_[c] = new_energies_[c];
    }
    return Index(chains_.size());
  }

  Index line_search() {
    std::vector<Index> waiting(points_.rows);
    std::iota(waiting.begin(), waiting.end(), 0);
    Index full_steps = 0;
    for (int halvings = 0; halvings <= most_halvings && !waiting.empty(); ++halvings) {
      chains_ = waiting;
      model_.keep_feasible(proposals_, chains_);
      if (halvings == 0)
        full_steps = Index(chains_.size());
      for (const Index c : chains_) {
        std::copy_n(proposals_.row(c), points_.cols, points_.row(c));
        std::erase(waiting, c);
      }
      for (const Index c : waiting)
        for (Index j = 0; j < points_.cols; ++j)
          proposals_(c, j) = points_(c, j) + (moves_(c, j) /= 2);
    }
    evaluate(points_, energies_, slopes_);
    return full_steps;
  }

  Model &model_;
  Preconditioner preconditioner_;
  View<double> points_, slopes_, new_slopes_, proposals_, moves_, scratch_;
  bool exact_;
  std::vector<double> energies_, new_energies_;
  std::vector<Index> chains_;
  Buffer<double> buffers_[5];
};
} // namespace domainshift
