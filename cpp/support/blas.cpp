// Fortran reads a matrix with contiguous rows as its transpose, so sides and triangles swap.
#include "support/blas.hpp"
#include "support/threads.hpp"
#include <limits>
#include <stdexcept>
#include <vector>

namespace domainshift::blas {
namespace {
using C = const char *;
using I = const int *;

template <class T> struct Routines {
  using F = const T *;
  void (*gemm)(C, C, I, I, I, F, F, I, F, I, F, T *, I);
  void (*syrk)(C, C, I, I, F, F, I, F, T *, I);
  void (*trsm)(C, C, C, C, I, I, F, F, I, T *, I);
  void (*trmm)(C, C, C, C, I, I, F, F, I, T *, I);
  void (*potrf)(C, I, T *, I, int *);
  void (*trtri)(C, C, I, T *, I, int *);
  void (*syevd)(C, C, I, T *, I, T *, T *, I, int *, I, int *);
  void (*latrd)(C, I, I, T *, I, T *, T *, T *, I);
  void (*syr2k)(C, C, I, I, F, F, I, F, I, F, T *, I);
  void (*laed4)(I, I, F, F, T *, F, T *, int *);
  void (*stedc)(C, I, T *, T *, T *, I, T *, I, int *, I, int *);
};
template <class T> Routines<T> routines;

template <class T> void load_all(const std::string &prefix, const auto &find) {
  const auto bind = [&]<class Routine>(Routine &slot, const char *name, const char *signature) {
    slot = reinterpret_cast<Routine>(find(prefix + name, signature));
  };
  bind(routines<T>.gemm, "gemm", "cciiiffififfi");
  bind(routines<T>.syrk, "syrk", "cciiffiffi");
  bind(routines<T>.trsm, "trsm", "cccciiffifi");
  bind(routines<T>.trmm, "trmm", "cccciiffifi");
  bind(routines<T>.potrf, "potrf", "cifii");
  bind(routines<T>.trtri, "trtri", "ccifii");
  bind(routines<T>.syevd, "syevd", "ccififfiiii");
  bind(routines<T>.latrd, "latrd", "ciififffi");
  bind(routines<T>.syr2k, "syr2k", "cciiffififfi");
  bind(routines<T>.laed4, "laed4", "iifffffi");
  bind(routines<T>.stedc, "stedc", "cifffifiiii");
}

// A size passed by reference, checked against Fortran's 32 bits.
struct Int {
  int value;
  explicit Int(Index size) : value(int(size)) {
    if (size > std::numeric_limits<int>::max())
      throw std::length_error("a matrix is too large for 32-bit BLAS and LAPACK");
  }
  operator I() const { return &value; }
};

constexpr Index block_size = 64;

// BLAS starts its threads for far less work than our loops do: OpenBLAS for a triangular solve of
// 1,024 values, and for a product of 64 cubed.
SerialBlas alone_if(bool is_large) {
  return SerialBlas(is_large && omp_get_level() == 0 ? parallel_work : 0);
}
SerialBlas alone_for_solve(Index rows, Index cols) { return alone_if(rows * cols >= 1024); }
SerialBlas alone_for_product(Index rows, Index cols, Index depth) {
  return alone_if(rows * cols * depth >= 64 * 64 * 64);
}

void require_convergence(int info) {
  if (info != 0)
    throw std::domain_error("the eigendecomposition did not converge; rescale the features");
}

template <class T> bool by_rows(View<T> a) {
  return (a.cols <= 1 || a.col_stride == 1) && (a.rows <= 1 || a.row_stride >= a.cols);
}

template <class T> Int leading(View<T> a) {
  const View<T> stored = by_rows(a) ? a : a.t();
  if (!by_rows(stored))
    throw std::invalid_argument("BLAS needs contiguous rows or columns");
  return Int(std::max<Index>(1, stored.rows > 1 ? stored.row_stride : stored.cols));
}
} // namespace

void load(const std::function<void *(const std::string &, const std::string &)> &find) {
  load_all<float>("s", find);
  load_all<double>("d", find);
}

template <class T> void gemm(double alpha, Input<T> a, Input<T> b, double beta, View<T> c) {
  const T scales[] = {T(alpha), T(beta)};
  const auto scope = alone_for_product(c.rows, c.cols, a.cols);
  routines<T>.gemm(by_rows(b) ? "N" : "T", by_rows(a) ? "N" : "T", Int(c.cols), Int(c.rows),
                   Int(a.cols), scales, b.data, leading(b), a.data, leading(a), scales + 1, c.data,
                   leading(c));
}

template <class T> void syrk(double alpha, Input<T> a, double beta, View<T> c) {
  const T scales[] = {T(alpha), T(beta)};
  const auto scope = alone_for_product(c.rows, c.cols, a.cols);
  routines<T>.syrk("U", by_rows(a) ? "T" : "N", Int(c.rows), Int(a.cols), scales, a.data,
                   leading(a), scales + 1, c.data, leading(c));
}

template <class T> void trsm(Input<T> l, bool transposed, View<T> b) {
  const T one = 1;
  const auto scope = alone_for_solve(b.rows, b.cols);
  routines<T>.trsm("R", "U", transposed ? "T" : "N", "N", Int(b.cols), Int(b.rows), &one, l.data,
                   leading(l), b.data, leading(b));
}

template <class T> void trmm_transposed(Input<T> l, View<T> b) {
  const T one = 1;
  const auto scope = alone_for_solve(b.rows, b.cols);
  routines<T>.trmm("L", "U", "T", "N", Int(b.cols), Int(b.rows), &one, l.data, leading(l), b.data,
                   leading(b));
}

template <class T> bool potrf(View<T> a) {
  int info = 0;
  const auto scope = alone_for_product(a.rows, a.rows, a.rows);
  routines<T>.potrf("U", Int(a.rows), a.data, leading(a), &info);
  return info == 0;
}

template <class T> void trtri(View<T> a) {
  int info = 0;
  routines<T>.trtri("U", "N", Int(a.rows), a.data, leading(a), &info);
}

void syevd(View<double> a, double *eigenvalues) {
  const Index n = a.rows;
  const auto scope = alone_for_product(n, n, n);
  // LAPACK's minimum, and room for its blocked reduction.
  const Int work_size(1 + 6 * n + 2 * n * n + block_size * n), integer_size(3 + 5 * n);
  Buffer<double> work;
  std::vector<int> integers(integer_size.value);
  int info = 0;
  routines<double>.syevd("V", "L", Int(n), a.data, leading(a), eigenvalues,
                         work.sized(work_size.value), work_size, integers.data(), integer_size,
                         &info);
  require_convergence(info);
}

void latrd(View<double> a, Tridiagonal t, View<double> w) {
  fill(w, 0);
  routines<double>.latrd("L", Int(a.rows), Int(w.rows), a.data, leading(a), t.off_diagonal,
                         t.reflector_scales, w.data, Int(w.row_stride));
  for (Index i = 0; i < w.rows; ++i)
    t.diagonal[i] = a(i, i);
}

void syr2k(Input<double> v, Input<double> w, View<double> c) {
  const double scales[] = {-1, 1};
  routines<double>.syr2k("L", "N", Int(c.rows), Int(v.rows), scales, v.data, leading(v), w.data,
                         leading(w), scales + 1, c.data, leading(c));
}

void stedc(Tridiagonal t, View<double> vectors) {
  const Index n = vectors.rows;
  const Int work_size(1 + 4 * n + n * n), integer_size(3 + 5 * n);
  Buffer<double> work;
  std::vector<int> integers(integer_size.value);
  int info = 0;
  routines<double>.stedc("I", Int(n), t.diagonal, t.off_diagonal, vectors.data, leading(vectors),
                         work.sized(work_size.value), work_size, integers.data(), integer_size,
                         &info);
  require_convergence(info);
}

double laed4(std::span<const double> poles, const double *z, double rho, Index i, double *gaps) {
  double value = 0;
  int info = 0;
  routines<double>.laed4(Int(std::ssize(poles)), Int(i + 1), poles.data(), z, gaps, &rho, &value,
                         &info);
  require_convergence(info);
  return value;
}

#define INSTANTIATE(T)                                                                             \
  template void gemm(double, Input<T>, Input<T>, double, View<T>);                                 \
  template void syrk(double, Input<T>, double, View<T>);                                           \
  template void trsm(Input<T>, bool, View<T>);                                                     \
  template void trmm_transposed(Input<T>, View<T>);                                                \
  template bool potrf(View<T>);                                                                    \
  template void trtri(View<T>);
INSTANTIATE(float)
INSTANTIATE(double)
} // namespace domainshift::blas
