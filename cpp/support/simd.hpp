// The inner loops that are compiled once per instruction set, and the choice among them.
#pragma once
#include <cstddef>
#include <string>
#include <vector>

namespace domainshift {

inline constexpr int strip_height = 6;

// How many rows of one site are summed at once.
inline constexpr int site_rows = 8;
// x - origin, in which a NaN shows; the same with 0 for NaN; or 1 for a number and 0 for NaN.
enum class Summand { deviation, observed_deviation, observed };

template <class T> struct Loops {
  using Index = std::ptrdiff_t;
  // out = a - centre, row by row; they may be the same memory.
  void (*subtract)(const T *a, Index a_stride, Index rows, Index cols, const T *centre, T *out,
                   Index out_stride);
  // norms[i] += |a_i|^2
  void (*add_squared_norms)(const T *a, Index stride, Index rows, Index cols, T *norms);
  // dots[j] = max(0, x_norm + y_norms[j] - 2 dots[j]); returns whether any is below `close`.
  bool (*dots_to_distances)(T *dots, Index n, T x_norm, const T *y_norms, T close);
  // out = exp(-gamma distances) - offset, to full relative accuracy for an offset of 0 or 1.
  void (*decay)(const T *distances, Index n, T gamma, T offset, T *out);
  // `dots_to_distances` and then `decay`, in one pass.
  void (*decay_dots)(T *dots, Index n, T x_norm, const T *y_norms, T gamma, T offset);
  void (*tanh)(T *values, Index n);
  // values = (gamma values + constant)^degree
  void (*polynomial)(T *values, Index n, T gamma, T constant, int degree);
  // For up to `strip_height` rows of x and n rows of y, out[i, j] = or += the sum over k of
  // x[i, k] y[j, k], or with `manhattan` of |x[i, k] - y[j, k]|. y comes in panels of `panel_width`
  // rows, each transposed and padded with zeros. x[i, k] is x[i][k * step].
  void (*strip_sums)(bool manhattan, const T *const *x, Index step, Index rows, Index depth,
                     const T *panels, Index n, bool accumulate, T *out, Index out_stride);
  // The same products with a plain `depth` x n matrix, for an n that is a multiple of `lanes`.
  void (*strip_products)(const T *const *x, Index step, Index rows, Index depth, const T *y,
                         Index y_stride, Index n, bool accumulate, T *out, Index out_stride);
  // out[i, j] = x_i . y_j for a few rows of y, each at least `lanes` long. They are padded to whole
  // vectors, with the zeros in front of their last, partial one.
  void (*row_dots)(const T *x, Index x_stride, Index rows, Index depth, const T *y, Index n, T *out,
                   Index out_stride);
  Index panel_width, lanes;
  // Writes n values, less `centre` unless that is null, in runs of `panel_width` that are `stride`
  // apart and padded with zeros. Meanwhile it fetches as many from `ahead`.
  void (*spread)(const T *values, const T *centre, Index n, Index stride, const T *ahead, T *out);
  // Starts to bring n values into the second-level cache.
  void (*fetch)(const T *values, Index n);
  // The first j with values[j] < limits[j], or n.
  Index (*first_below)(const T *values, const T *limits, Index n);
  // How many of a + factor b are at least 0, or else at most 0.
  Index (*count_signs)(const T *a, const T *b, T factor, bool positive, Index n);
  // For up to `site_rows` rows, row k < q of `sums` += weights[i][k] times the summands of rows[i],
  // and row q += their squares.
  void (*add_site_rows)(Summand summand, const T *const *rows, const double *const *weights,
                        Index count, Index q, const double *origin, Index n, double *sums,
                        Index stride);
  // out = x - (offset + (x - terms coefficients) loss), while `ahead` is fetched. Returns whether
  // the squares of x overflow.
  bool (*remove_site_effect)(const T *x, const double *terms, Index p, const double *coefficients,
                             Index stride, const double *offset, const double *loss, Index n,
                             const T *ahead, T *out);
  // The first j at which a[j] - b[j] and flags[j] differ in their sign bits, or n.
  Index (*first_other_sign)(const T *a, const T *b, const int *flags, Index n);
  void (*add_to)(const T *values, Index n, double *sums);
  // out += sum over e of values[e] times row columns[e] of the matrix
  void (*add_combination)(const T *values, const int *columns, Index count, const T *matrix,
                          Index stride, Index n, T *out);
  // row columns[e] of the matrix += values[e] times `row`, for each e
  void (*add_multiples)(const T *values, const int *columns, Index count, const T *row, Index n,
                        T *matrix, Index stride);
  // sums += x - centre, or its square
  void (*add_deviations)(const T *x, const double *centre, Index n, bool squared, double *sums);
};

struct InstructionSet {
  const char *name;
  Loops<float> float32;
  Loops<double> float64;
};

template <class T> const Loops<T> &loops();

// The sets that this processor runs, best last. The best is in use unless a test picks another.
std::vector<std::string> instruction_sets();
void use_instruction_set(const std::string &name);
} // namespace domainshift
