// Views of NumPy arrays and SciPy CSR matrices. Nothing is converted or copied.
#pragma once
#include "support/rows.hpp"
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

namespace domainshift::bindings {
namespace py = pybind11;

void bind_algebra(py::module_ &module);
void bind_denoiser(py::module_ &module);
void bind_gram(py::module_ &module);
void bind_mixing(py::module_ &module);
void bind_moments(py::module_ &module);
void bind_packed_gram(py::module_ &module);
void bind_row_sums(py::module_ &module);
void bind_sampler(py::module_ &module);
void bind_site_effects(py::module_ &module);
void bind_transport(py::module_ &module);
void bind_whitening(py::module_ &module);

inline void require(bool condition, const char *message) {
  if (!condition)
    throw py::value_error(message);
}

template <class T> py::array array_of(py::handle object, int dimensions) {
  require(py::isinstance<py::array_t<std::remove_const_t<T>, 0>>(object),
          "expected an array of another dtype");
  auto array = py::reinterpret_borrow<py::array>(object);
  require(array.ndim() == dimensions, "expected an array with other dimensions");
  require(reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T) == 0,
          "expected an aligned array");
  for (int axis = 0; axis < dimensions; ++axis)
    require(array.shape(axis) <= 1 || array.strides(axis) % py::ssize_t(sizeof(T)) == 0,
            "expected strides of whole elements");
  return array;
}

template <class T> T *data_of(py::array &array) {
  if constexpr (std::is_const_v<T>)
    return static_cast<T *>(array.data());
  else
    return static_cast<T *>(array.mutable_data());
}

// A matrix with any strides.
template <class T> View<T> strided(py::handle object) {
  auto a = array_of<T>(object, 2);
  const Index rows = a.shape(0), cols = a.shape(1), size = sizeof(T);
  const bool empty = a.size() == 0;
  return {data_of<T>(a), rows, cols, rows > 1 && !empty ? a.strides(0) / size : cols,
          cols > 1 && !empty ? a.strides(1) / size : 1};
}

inline constexpr Index any = -1;

// A matrix with contiguous rows, of the given shape.
template <class T> View<T> matrix(py::handle object, Index rows = any, Index cols = any) {
  const View<T> view = strided<T>(object);
  require(view.col_stride == 1 && view.row_stride >= view.cols, "expected contiguous rows");
  require((rows == any || view.rows == rows) && (cols == any || view.cols == cols),
          "expected a matrix of another shape");
  return view;
}

template <class T> View<T> square(py::handle object) {
  return matrix<T>(object, py::len(object), py::len(object));
}

template <class T> T *vector(py::handle object, Index size) {
  auto a = array_of<T>(object, 1);
  require(a.shape(0) == size && (a.flags() & py::array::c_style),
          "expected a contiguous vector of another length");
  return data_of<T>(a);
}

template <class T> const T *vector_or_null(py::handle object, Index size) {
  return object.is_none() ? nullptr : vector<const T>(object, size);
}

// Integers in [0, limit), or null for None.
inline const std::int64_t *codes_or_null(py::handle object, Index size, Index limit) {
  const auto *codes = vector_or_null<std::int64_t>(object, size);
  require(!codes || std::all_of(codes, codes + size, [&](auto c) { return 0 <= c && c < limit; }),
          "an index is out of range");
  return codes;
}

// A dense matrix, or the (values, columns, starts, width) of a CSR matrix with checked indices.
template <class T> Rows<T> rows_of(py::handle object) {
  Rows<T> x;
  if (py::isinstance<py::tuple>(object)) {
    const auto parts = py::reinterpret_borrow<py::tuple>(object);
    x.rows = Index(py::len(parts[2])) - 1;
    x.cols = parts[3].cast<Index>();
    x.starts = vector<const std::int64_t>(parts[2], x.rows + 1);
    require(x.rows > 0, "expected at least one row");
    x.values = vector<const T>(parts[0], x.starts[x.rows]);
    x.columns = vector<const std::int32_t>(parts[1], x.starts[x.rows]);
  } else {
    x.dense = strided<const T>(object);
    x.rows = x.dense.rows;
    x.cols = x.dense.cols;
  }
  require(x.rows > 0 && x.cols > 0, "expected at least one row and one column");
  return x;
}

// Calls body<float>() or body<double>(), as the matrix requires.
template <class Body> void with_dtype_of(py::handle object, Body body) {
  const py::object values = py::isinstance<py::tuple>(object)
                                ? py::object(py::reinterpret_borrow<py::tuple>(object)[0])
                                : py::reinterpret_borrow<py::object>(object);
  if (py::isinstance<py::array_t<float, 0>>(values))
    body.template operator()<float>();
  else
    body.template operator()<double>();
}
} // namespace domainshift::bindings
