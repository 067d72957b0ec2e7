// Compiled once per instruction set. Everything here has internal linkage and calls no inline
// library function, or the linker could keep one set's copy of it for all.
#include "support/simd.hpp"
#include <cstdint>

namespace domainshift {
namespace {
using Index = std::ptrdiff_t;

template <class T> struct Format;
template <> struct Format<double> {
  using Bits = std::uint64_t;
  static constexpr int mantissa = 52, bias = 1023, terms = 12;
  static constexpr double underflow = -708, rounder = 0x1.8p52;
  static constexpr double ln2_high = 0x1.62e42feep-1, ln2_low = 0x1.a39ef35793c76p-33;
};
template <> struct Format<float> {
  using Bits = std::uint32_t;
  static constexpr int mantissa = 23, bias = 127, terms = 6;
  static constexpr float underflow = -87, rounder = 0x1.8p23f;
  static constexpr float ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;
};

consteval double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

// (e^r - 1) / r by Horner's rule.
template <class T, int term = 1> inline T series(T r) {
  constexpr T coefficient = T(1 / factorial(term));
  if constexpr (term == Format<T>::terms)
    return coefficient;
  else
    return coefficient + r * series<T, term + 1>(r);
}

// e^x - offset for x <= 0, as 2^n e^r with |r| <= ln(2) / 2.
template <class T> inline T exp_less(T x, T offset) {
  using F = Format<T>;
  const T shifted = x * T(1.4426950408889634) + F::rounder; // leaves n in the low bits
  const T n = shifted - F::rounder;
  const T r = x - n * F::ln2_high - n * F::ln2_low;
  const auto bits = (__builtin_bit_cast(typename F::Bits, shifted) + F::bias) << F::mantissa;
  const T power = __builtin_bit_cast(T, bits);
  const T result = power * (r * series(r)) + (power - offset);
  return x < F::underflow ? T(0) - offset : result;
}

inline float magnitude(float x) { return __builtin_fabsf(x); }
inline double magnitude(double x) { return __builtin_fabs(x); }

template <class T>
void subtract(const T *a, Index a_stride, Index rows, Index cols, const T *centre, T *out,
              Index out_stride) {
  for (Index i = 0; i < rows; ++i) {
#pragma omp simd
    for (Index j = 0; j < cols; ++j)
      out[i * out_stride + j] = a[i * a_stride + j] - centre[j];
  }
}

template <class T>
void add_squared_norms(const T *a, Index stride, Index rows, Index cols, T *norms) {
  for (Index i = 0; i < rows; ++i) {
    const T *row = a + i * stride;
    T sum = 0;
    // On short rows, folding a vector of sums costs more than it saves.
    if (cols < 24) {
      for (Index j = 0; j < cols; ++j)
        sum += row[j] * row[j];
    } else {
#pragma omp simd reduction(+ : sum)
      for (Index j = 0; j < cols; ++j)
        sum += row[j] * row[j];
    }
    norms[i] += sum;
  }
}

template <class T> void dots_to_distances(T *dots, Index n, T x_norm, const T *y_norms) {
#pragma omp simd
  for (Index j = 0; j < n; ++j) {
    const T distance = (x_norm + y_norms[j]) - 2 * dots[j];
    dots[j] = distance > 0 ? distance : 0;
  }
}

template <class T> void decay(const T *distances, Index n, T gamma, T offset, T *out) {
#pragma omp simd
  for (Index j = 0; j < n; ++j)
    out[j] = exp_less(-gamma * distances[j], offset);
}

template <class T> void tanh(T *values, Index n) {
#pragma omp simd
  for (Index j = 0; j < n; ++j) {
    const T e = exp_less(-2 * magnitude(values[j]), T(1));
    const T negative = e / (e + 2);
    values[j] = values[j] < 0 ? negative : T(0) - negative;
  }
}

template <class T> void polynomial(T *values, Index n, T gamma, T constant, int degree) {
  constexpr Index chunk = 256;
  T base[chunk];
  for (Index start = 0; start < n; start += chunk) {
    T *out = values + start;
    const Index count = n - start < chunk ? n - start : chunk;
    for (Index j = 0; j < count; ++j) {
      base[j] = gamma * out[j] + constant;
      out[j] = degree % 2 ? base[j] : 1;
    }
    for (int rest = degree / 2; rest > 0; rest /= 2)
      for (Index j = 0; j < count; ++j) {
        base[j] *= base[j];
        out[j] *= rest % 2 ? base[j] : 1;
      }
  }
}

// out[j] += sum over k of term(k, j), with a strip of sums held in registers.
template <class T, class Term> inline void add_terms(Index depth, Index n, T *out, Term term) {
  constexpr Index strip = 256 / sizeof(T);
  Index start = 0;
  for (; start + strip <= n; start += strip) {
    T sums[strip] = {};
    for (Index k = 0; k < depth; ++k) {
#pragma omp simd
      for (Index j = 0; j < strip; ++j)
        sums[j] += term(k, start + j);
    }
    for (Index j = 0; j < strip; ++j)
      out[start + j] += sums[j];
  }
  for (Index k = 0; start < n && k < depth; ++k) {
#pragma omp simd
    for (Index j = start; j < n; ++j)
      out[j] += term(k, j);
  }
}

template <class T>
void add_l1_distances(const T *x, Index depth, const T *y_transposed, Index n, T *out) {
  add_terms(depth, n, out,
            [=](Index k, Index j) { return magnitude(x[k] - y_transposed[k * n + j]); });
}

template <class T>
void add_combination(const T *values, const int *columns, Index count, const T *matrix,
                     Index stride, Index n, T *out) {
  add_terms(count, n, out,
            [=](Index e, Index j) { return values[e] * matrix[columns[e] * stride + j]; });
}

template <class T>
void add_deviations(const T *x, const double *centre, Index n, bool squared, double *sums) {
#pragma omp simd
  for (Index j = 0; j < n; ++j) {
    const double deviation = x[j] - centre[j];
    sums[j] += squared ? deviation * deviation : deviation;
  }
}

template <class T>
constexpr Loops<T> table{
    subtract<T>,   add_squared_norms<T>, dots_to_distances<T>, decay<T>,         tanh<T>,
    polynomial<T>, add_l1_distances<T>,  add_combination<T>,   add_deviations<T>};
} // namespace

#define QUOTE(name) #name
#define NAME_OF(name) QUOTE(name)
extern constexpr InstructionSet INSTRUCTION_SET{NAME_OF(INSTRUCTION_SET), table<float>,
                                                table<double>};
} // namespace domainshift
