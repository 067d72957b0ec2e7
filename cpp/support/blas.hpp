// Single calls into SciPy's BLAS and LAPACK, on views. Outputs have contiguous rows.
#pragma once
#include "support/matrix.hpp"
#include <functional>
#include <span>
#include <string>

namespace domainshift::blas {

// `find(name, signature)` returns the routine. A signature has one letter per argument: c for
// char, i for 32-bit int, and f for the routine's floating-point type.
void load(const std::function<void *(const std::string &, const std::string &)> &find);

// c = alpha a b + beta c. Each input has contiguous rows or contiguous columns.
template <class T> void gemm(double alpha, Input<T> a, Input<T> b, double beta, View<T> c);

// The lower triangle of c = alpha a a' + beta c.
template <class T> void syrk(double alpha, Input<T> a, double beta, View<T> c);

// b = inverse(l) b for a lower-triangular l, or inverse(l') b when `transposed`.
template <class T> void trsm(Input<T> l, bool transposed, View<T> b);

// b = b l' for a lower-triangular l.
template <class T> void trmm_transposed(Input<T> l, View<T> b);

// Overwrites the lower triangle with its Cholesky factor; false if not positive definite.
template <class T> bool potrf(View<T> a);

// Inverts a lower triangle in place.
template <class T> void trtri(View<T> a);

// Overwrites a symmetric matrix with its eigenvectors, as rows, by ascending eigenvalue.
void syevd(View<double> a, double *eigenvalues);

// The stages of syevd. a = q t q' with t tridiagonal.
struct Tridiagonal {
  double *diagonal, *off_diagonal, *reflector_scales;
};
// Does one step of the reduction for each row of w, and leaves their reflectors v, of q, in the
// first rows of a. The rest of a still needs `syr2k`.
void latrd(View<double> a, Tridiagonal t, View<double> w);
// The upper triangle of c -= v' w + w' v, for v and w with contiguous rows.
void syr2k(Input<double> v, Input<double> w, View<double> c);
// Overwrites t's diagonal with its ascending eigenvalues, and writes its eigenvectors as rows.
void stedc(Tridiagonal t, View<double> vectors);
// Eigenvalue i of diag(poles) + rho z z', for ascending poles, |z| = 1 and rho > 0. Writes each
// pole less that value to `gaps`, or with at most two poles the eigenvector.
double laed4(std::span<const double> poles, const double *z, double rho, Index i, double *gaps);
} // namespace domainshift::blas
