#include "bindings/arrays.hpp"
#include "kernels/cholesky.hpp"
#include <sstream>

namespace domainshift::bindings {
namespace {
// "void (char *, int *, __pyx_t_..._d *)" becomes "cif".
std::string letters_of(const std::string &signature) {
  std::istringstream arguments(signature.substr(signature.find('(') + 1));
  std::string letters;
  for (std::string argument; std::getline(arguments >> std::ws, argument, ',');)
    letters +=
        argument.starts_with("char *")  ? 'c'
        : argument.starts_with("int *") ? 'i'
        : argument.find("_d *") != std::string::npos || argument.find("_s *") != std::string::npos
            ? 'f'
            : '?';
  return letters;
}

void *find_routine(const std::string &name, const std::string &letters) {
  for (const char *source : {"scipy.linalg.cython_blas", "scipy.linalg.cython_lapack"}) {
    const py::dict table = py::module_::import(source).attr("__pyx_capi__");
    if (!table.contains(name))
      continue;
    const py::capsule routine = table[name.c_str()];
    if (letters_of(routine.name()) != letters)
      throw py::import_error("SciPy's " + name + " has an unknown signature: " + routine.name());
    return routine.get_pointer();
  }
  throw py::import_error("SciPy does not export " + name);
}

py::handle blas_guard;

void throw_if_interrupted() {
  const py::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0)
    throw py::error_already_set();
}

void hold_blas() {
  const py::gil_scoped_acquire locked;
  if (blas_guard)
    blas_guard.attr("hold")();
}

// Runs in a destructor, so a Ctrl-C that lands here is put off instead of thrown.
void release_blas() {
  const py::gil_scoped_acquire locked;
  try {
    if (blas_guard)
      blas_guard.attr("release")();
  } catch (py::error_already_set &error) {
    if (error.matches(PyExc_KeyboardInterrupt))
      PyErr_SetInterrupt();
    else
      error.discard_as_unraisable("restoring the BLAS thread count");
  }
}

// Each limit is given by the addresses of its two functions.
void set_threads(py::object guard, int most_threads,
                 const std::vector<std::pair<std::uintptr_t, std::uintptr_t>> &addresses) {
  require(most_threads > 0, "expected at least one thread");
  std::vector<OwnLimit> limits;
  for (const auto &[get, set] : addresses)
    limits.push_back({reinterpret_cast<int (*)()>(get), reinterpret_cast<void (*)()>(set)});
  configure_threads(most_threads, std::move(limits));
  blas_guard = guard.release();
}
} // namespace

PYBIND11_MODULE(_core, module) {
  blas::load(find_routine);
  install({throw_if_interrupted, hold_blas, release_blas});
  py::register_exception<NotPositiveDefinite>(module, "NotPositiveDefinite", PyExc_ValueError);

  module.def("set_threads", set_threads);
  module.def("adapt_blas_to_fork", adapt_blas_to_fork);
  module.def("instruction_sets", instruction_sets);
  module.def("use_instruction_set", use_instruction_set);
  bind_algebra(module);
  bind_denoiser(module);
  bind_gram(module);
  bind_mixing(module);
  bind_moments(module);
  bind_packed_gram(module);
  bind_row_sums(module);
  bind_sampler(module);
  bind_site_effects(module);
  bind_transport(module);
  bind_whitening(module);
}
} // namespace domainshift::bindings
