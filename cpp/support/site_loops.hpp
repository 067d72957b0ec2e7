// ComBat's inner loops. A part of vector_loops.cpp, whose rules apply here.
#pragma once

// A vector of doubles from values of either precision, or one double for the rest of a row.
template <class V, class T> inline V widened(const T *from) {
  using Narrow = typename Part<T, sizeof(V) / sizeof(double) * sizeof(T)>::Vector;
  if constexpr (sizeof(V) == sizeof(double)) {
    return *from;
  } else {
    Narrow values;
    __builtin_memcpy(&values, from, sizeof values);
    return __builtin_convertvector(values, V);
  }
}

template <class V, class T> inline void store_narrowed(V values, T *to) {
  using Narrow = typename Part<T, sizeof(V) / sizeof(double) * sizeof(T)>::Vector;
  if constexpr (sizeof(V) == sizeof(double)) {
    *to = T(values);
  } else {
    const Narrow narrow = __builtin_convertvector(values, Narrow);
    __builtin_memcpy(to, &narrow, sizeof narrow);
  }
}

// Calls body<V>(j) for each whole vector of a row, and then for each value left.
template <class Body> inline void along_row(Index n, Body body) {
  using S = Simd<double>;
  Index j = 0;
  for (; j + S::lanes <= n; j += S::lanes)
    body.template operator()<S::Vector>(j);
  for (; j < n; ++j)
    body.template operator()<double>(j);
}

template <class T, Summand summand, int height>
void add_summands(const T *const *rows, const double *const *weights, Index q, const double *origin,
                  Index n, double *sums, Index stride) {
  const T *x[height];
  const double *w[height];
  for (int i = 0; i < height; ++i)
    x[i] = rows[i], w[i] = weights[i];
  along_row(n, [=]<class V>(Index j) {
    const V from = widened<V>(origin + j), zero{};
    V values[height], squares = widened<V>(sums + q * stride + j);
#pragma GCC unroll 8
    for (int i = 0; i < height; ++i) {
      const V value = widened<V>(x[i] + j);
      values[i] = summand == Summand::observed ? zero + 1 : value - from;
      if constexpr (summand != Summand::deviation)
        values[i] = value == value ? values[i] : zero;
      squares += values[i] * values[i];
    }
    store_narrowed(squares, sums + q * stride + j);
    for (Index k = 0; k < q; ++k) {
      V sum = widened<V>(sums + k * stride + j);
#pragma GCC unroll 8
      for (int i = 0; i < height; ++i)
        sum += w[i][k] * values[i];
      store_narrowed(sum, sums + k * stride + j);
    }
  });
}

template <class T, Summand summand>
void add_rows(const T *const *rows, const double *const *weights, Index count, Index q,
              const double *origin, Index n, double *sums, Index stride) {
  if (count == site_rows)
    return add_summands<T, summand, site_rows>(rows, weights, q, origin, n, sums, stride);
  for (Index i = 0; i < count; ++i)
    add_summands<T, summand, 1>(rows + i, weights + i, q, origin, n, sums, stride);
}

template <class T>
void add_site_rows(Summand summand, const T *const *rows, const double *const *weights, Index count,
                   Index q, const double *origin, Index n, double *sums, Index stride) {
  const auto add = summand == Summand::deviation  ? add_rows<T, Summand::deviation>
                   : summand == Summand::observed ? add_rows<T, Summand::observed>
                                                  : add_rows<T, Summand::observed_deviation>;
  add(rows, weights, count, q, origin, n, sums, stride);
}

template <class T>
bool remove_site_effect(const T *x, const double *terms, Index p, const double *coefficients,
                        Index stride, const double *offset, const double *loss, Index n,
                        const T *ahead, T *out) {
  Simd<double>::Vector largest{};
  double largest_left = 0;
  along_row(n, [&]<class V>(Index j) {
    __builtin_prefetch(ahead + j);
    const V value = widened<V>(x + j), square = value * value;
    V residual = value;
    for (Index k = 0; k < p; ++k)
      residual -= terms[k] * widened<V>(coefficients + k * stride + j);
    store_narrowed(value - (widened<V>(offset + j) + residual * widened<V>(loss + j)), out + j);
    // A comparison with NaN is false, so a gap is passed over.
    if constexpr (sizeof(V) == sizeof(double))
      largest_left = square > largest_left ? square : largest_left;
    else
      largest = square > largest ? square : largest;
  });
  return largest_left + sum_of<double>(largest) == __builtin_inf();
}
