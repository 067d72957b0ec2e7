#include "bindings/arrays.hpp"
#include "kernels/class_sweeps.hpp"
#include "kernels/ellipsoid_posterior.hpp"
#include "kernels/hamiltonian.hpp"
#include "kernels/langevin.hpp"

namespace domainshift::bindings {
namespace {
template <class T> View<T> packed(py::handle object, Index rows = any, Index cols = any) {
  const View<T> view = matrix<T>(object, rows, cols);
  require(view.row_stride == view.cols, "expected a contiguous matrix");
  return view;
}

// (gains, slots, draws)
Schedule schedule_of(const py::tuple &parts, View<double> points) {
  const Index steps = py::len(parts[0]);
  const auto draws = packed<double>(parts[2], any, points.rows * points.cols);
  const auto *slots = vector<const std::int64_t>(parts[1], steps);
  require(std::all_of(slots, slots + steps, [&](auto slot) { return slot < draws.rows; }),
          "a slot is out of range");
  return {steps, vector<const double>(parts[0], steps), slots, draws};
}

template <class Run> std::pair<double, double> unlocked(Run run) {
  const py::gil_scoped_release released;
  const Progress progress = run();
  return {progress.accepted, progress.work};
}

// (means, precisions, quadratics, linears, constants)
EllipsoidPosterior ellipsoids_of(const py::tuple &parts, Index size) {
  const auto linears = packed<const double>(parts[3], any, size);
  require(linears.rows > 0, "expected at least one ellipsoid");
  return {vector<const double>(parts[0], size), vector<const double>(parts[1], size),
          packed<const double>(parts[2], linears.rows * size, size), linears,
          vector<const double>(parts[4], linears.rows)};
}

struct Term {
  Rows<float> x;
  const std::int64_t *groups = nullptr, *labels = nullptr;
  std::vector<double> numbers;
  Loss loss = Loss::log_loss;
};

// (x, groups, labels, one number a group, loss), or None for no rows
Term term_of(py::handle object, Index outputs, Index features, bool is_transposed) {
  Term term;
  if (object.is_none())
    return term;
  const auto parts = object.cast<py::tuple>();
  const auto &x = term.x = rows_of<float>(parts[0]);
  require(x.sparse() || x.dense.col_stride == 1, "expected contiguous rows");
  const Index count = is_transposed ? x.cols : x.rows;
  term.numbers = parts[3].cast<std::vector<double>>();
  term.groups = codes_or_null(parts[1], count, Index(term.numbers.size()));
  term.labels = codes_or_null(parts[2], count, std::max<Index>(2, outputs));
  require(term.groups && term.labels && (is_transposed ? x.rows : x.cols) == features,
          "expected labelled rows of another width");
  const auto name = parts[4].cast<std::string>();
  require(name == "log_loss" || name == "hinge" || name == "error", "unknown loss");
  term.loss = name == "log_loss" ? Loss::log_loss : name == "hinge" ? Loss::hinge : Loss::error;
  return term;
}

// (outputs, fitted term, limited term, rounding)
struct Classifier {
  Index outputs, features;
  Term fitted, limited;
  double rounding;

  Classifier(const py::tuple &parts, Index size, bool is_transposed = false)
      : outputs(parts[0].cast<Index>()), rounding(parts[3].cast<double>()) {
    require(outputs > 0 && size % outputs == 0, "expected whole outputs");
    features = size / outputs;
    fitted = term_of(parts[1], outputs, features, is_transposed);
    limited = term_of(parts[2], outputs, features, is_transposed);
  }

  ClassPosterior posterior() const {
    const auto rows = [](const Term &term) {
      return term.labels ? LabelledRows(term.x, term.groups, term.labels) : LabelledRows();
    };
    ClassPosterior model;
    model.outputs = outputs;
    model.features = features;
    model.rounding = rounding;
    model.fitted = rows(fitted);
    model.weights = fitted.numbers;
    model.loss = fitted.loss;
    model.limited = rows(limited);
    model.limits = limited.numbers;
    model.risk = limited.loss;
    return model;
  }

  ClassSweeps sweeps() const {
    const auto columns = [](const Term &term) {
      return LabelledColumns{term.x, find_runs(term.groups, term.labels, term.x.cols), term.loss,
                             term.numbers};
    };
    return {outputs, features, columns(fitted), columns(limited), rounding};
  }

  Walls walls(View<const float> gram) const {
    return {limited.x,       limited.groups,
            limited.labels,  find_runs(limited.labels, limited.labels, limited.x.rows),
            limited.numbers, gram};
  }
};

template <class MakeModel>
auto line_search(MakeModel make_model, View<double> points, py::handle scales, py::handle step_size,
                 py::handle normals, const py::tuple &steps) {
  const Schedule schedule = schedule_of(steps, points);
  const auto noise = packed<const float>(normals, schedule.steps, schedule.draws.cols);
  const auto *each_scale = vector<const double>(scales, points.cols);
  double &size = *vector<double>(step_size, 1);
  return unlocked([&] {
    auto model = make_model();
    return langevin(model, each_scale, points, size, noise, schedule);
  });
}
} // namespace

// Each sampler advances `chains` and tunes its step sizes in place, and returns its Progress.
void bind_sampler(py::module_ &module) {
  module.def("sweep_classes", [](const py::tuple &posterior, py::handle chains, py::handle strides,
                                 py::handle seeds, const py::tuple &steps) {
    const auto points = packed<double>(chains);
    const Classifier classifier(posterior, points.cols, true);
    const auto chain_strides = packed<double>(strides, points.rows, points.cols + 1);
    const auto *chain_seeds = vector<const std::int64_t>(seeds, points.rows);
    const Schedule schedule = schedule_of(steps, points);
    return unlocked(
        [&] { return classifier.sweeps().run(points, chain_strides, chain_seeds, schedule); });
  });

  module.def("hamiltonian_classes", [](const py::tuple &posterior, py::handle gram,
                                       py::handle chains, py::handle scales, py::handle step_size,
                                       py::handle momenta, py::handle normals, std::uint64_t seed,
                                       const py::tuple &steps) {
    const auto points = packed<double>(chains);
    const Classifier classifier(posterior, points.cols);
    const Index count = classifier.limited.x.rows;
    require(count == 0 || classifier.limited.loss == Loss::error, "expected a limit on errors");
    const auto products = count ? packed<const float>(gram, count, count) : View<const float>();
    const Schedule schedule = schedule_of(steps, points);
    const auto last_momenta = packed<double>(momenta, points.rows, points.cols);
    const auto noise = packed<const float>(normals, schedule.steps, schedule.draws.cols);
    const auto *each_scale = vector<const double>(scales, points.cols);
    double &size = *vector<double>(step_size, 1);
    require(size > 0, "expected a positive step size");
    return unlocked([&] {
      ClassPosterior model = classifier.posterior();
      const Walls walls = classifier.walls(products);
      return Hamiltonian(model, walls, each_scale, points)
          .run(size, last_momenta, noise, Random(seed), schedule);
    });
  });

  module.def("langevin_classes",
             [](const py::tuple &posterior, py::handle chains, py::handle scales,
                py::handle step_size, py::handle normals, const py::tuple &steps) {
               const auto points = packed<double>(chains);
               const Classifier classifier(posterior, points.cols);
               return line_search([&] { return classifier.posterior(); }, points, scales, step_size,
                                  normals, steps);
             });

  module.def("langevin_ellipsoids",
             [](const py::tuple &posterior, py::handle chains, py::handle scales,
                py::handle step_size, py::handle normals, const py::tuple &steps) {
               const auto points = packed<double>(chains);
               const auto model = ellipsoids_of(posterior, points.cols);
               return line_search([&] { return model; }, points, scales, step_size, normals, steps);
             });

  module.def("gibbs_ellipsoids", [](const py::tuple &posterior, py::handle chains, py::handle seeds,
                                    const py::tuple &steps) {
    const auto points = packed<double>(chains);
    const auto model = ellipsoids_of(posterior, points.cols);
    const auto *chain_seeds = vector<const std::int64_t>(seeds, points.rows);
    const Schedule schedule = schedule_of(steps, points);
    return unlocked([&] { return model.gibbs(points, chain_seeds, schedule); });
  });
}
} // namespace domainshift::bindings
