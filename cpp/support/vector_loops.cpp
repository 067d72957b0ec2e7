// Compiled once per instruction set. Everything here has internal linkage and calls no inline
// library function, or the linker could keep one set's copy of it for all.
#include "support/simd.hpp"
#include <cstdint>
#if defined(__AVX2__) && !defined(__AVX512F__)
#define HAS_ONLY_AVX2
#include <immintrin.h> // whose functions are always inlined
#endif

namespace domainshift {
namespace {
using Index = std::ptrdiff_t;

// `series` interpolates (2^r - 1) / r at Chebyshev points of [-1/2, 1/2], from the constant up.
template <class T> struct Format;
template <> struct Format<double> {
  using Bits = std::uint64_t;
  static constexpr int mantissa = 52, bias = 1023;
  static constexpr double rounder = 0x1.8p52;
  static constexpr double series[] = {0.6931471805599462,     0.24022650695910075,
                                      0.05550410866465167,    0.009618129107618665,
                                      0.0013333558200794592,  0.00015403530424776529,
                                      1.5252672924850737e-05, 1.3215451633221434e-06,
                                      1.0205905413765595e-07, 7.070977866508138e-09};
};
template <> struct Format<float> {
  using Bits = std::uint32_t;
  static constexpr int mantissa = 23, bias = 127;
  static constexpr float rounder = 0x1.8p23f;
  static constexpr float series[] = {0.693147188f,   0.240226508f,   0.0555035711f,
                                     0.00961808256f, 0.00133908634f, 0.000154531629f};
};

constexpr double log2_e = 1.4426950408889634;
constexpr Index line_bytes = 64;

#if defined(__AVX512F__)
constexpr int vector_bytes = 64, panel_vectors = 4;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32, panel_vectors = 2;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16, panel_vectors = 4;
#else
constexpr int vector_bytes = 16, panel_vectors = 2;
#endif

template <class T> struct Simd {
  typedef T Vector __attribute__((vector_size(vector_bytes)));
  typedef typename Format<T>::Bits Bits __attribute__((vector_size(vector_bytes)));
  static constexpr Index lanes = vector_bytes / sizeof(T), panel = panel_vectors * lanes;
  static Vector magnitude(Vector v) { return Vector(Bits(v) & (~Bits{} >> 1)); }
  // a > b ? a : b, which GCC would otherwise make a comparison and a blend.
  static Vector max(Vector a, Vector b) {
#ifdef HAS_ONLY_AVX2
    if constexpr (sizeof(T) == 8)
      return _mm256_max_pd(a, b);
    else
      return _mm256_max_ps(a, b);
#else
    return a > b ? a : b;
#endif
  }
  // By copying, since Clang takes any reference to a vector to be aligned.
  static Vector load(const T *from) {
    Vector v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
  }
  static void store(Vector v, T *to) { __builtin_memcpy(to, &v, sizeof v); }
  static void add(Vector v, T *to) { store(load(to) + v, to); }
};

// Powers of two of `count` numbers or vectors at once. They take each step together, since one
// alone would mostly wait for its step before.
template <class T, class Value, class Bits, int count> class PowersOfTwo {
public:
  static constexpr int first_term = sizeof Format<T>::series / sizeof(T) - 2;

  // Takes x, from -bias to 0, as n + r with |r| <= 1/2. The lowest 2^n has the bits of zero.
  void set(int k, Value x) {
    constexpr T rounder = F::rounder + F::bias;
    const Value shifted = x + rounder; // leaves n's exponent field in the low bits
    r_[k] = x - (shifted - rounder);
    power_[k] = __builtin_bit_cast(Value, __builtin_bit_cast(Bits, shifted) << F::mantissa);
    series_[k] = Value{} + F::series[first_term + 1];
  }

  // One step of Horner's rule, for each term from `first_term` down to 0.
  void add_term(int term) {
#pragma GCC unroll 8
    for (int k = 0; k < count; ++k)
      series_[k] = F::series[term] + r_[k] * series_[k];
  }

  Value less(int k, T offset) const {
    return power_[k] * (r_[k] * series_[k]) + (power_[k] - offset);
  }

private:
  using F = Format<T>;
  Value r_[count], power_[count], series_[count];
};

// 2^x - offset for x <= 0
template <class T> inline T exp2_less(T x, T offset) {
  PowersOfTwo<T, T, typename Format<T>::Bits, 1> power;
  power.set(0, x > -Format<T>::bias ? x : -Format<T>::bias);
#pragma GCC unroll 16
  for (int term = power.first_term; term >= 0; --term)
    power.add_term(term);
  return power.less(0, offset);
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

template <class T> bool dots_to_distances(T *dots, Index n, T x_norm, const T *y_norms, T close) {
  typename Format<T>::Bits any_close = 0;
#pragma omp simd reduction(| : any_close)
  for (Index j = 0; j < n; ++j) {
    const T distance = (x_norm + y_norms[j]) - 2 * dots[j];
    dots[j] = distance > 0 ? distance : 0;
    any_close |= __builtin_bit_cast(typename Format<T>::Bits, distance - close);
  }
  return any_close >> (8 * sizeof(T) - 1);
}

// The factor that turns exp(-gamma d) into a power of two. It is finite, so that d = 0 gives 1.
template <class T> inline T decay_rate(T gamma) {
  constexpr T steepest = sizeof(T) == 4 ? 1e38 : 1e308;
  return T(-log2_e) * (gamma < steepest ? gamma : steepest);
}

template <class T> void decay(const T *distances, Index n, T gamma, T offset, T *out) {
  const T rate = decay_rate(gamma);
#pragma omp simd
  for (Index j = 0; j < n; ++j)
    out[j] = exp2_less(rate * distances[j], offset);
}

template <class T>
void decay_dots(T *dots, Index n, T x_norm, const T *y_norms, T gamma, T offset) {
  using S = Simd<T>;
  constexpr int count = 8;
  const typename S::Vector zero{};
  const T rate = decay_rate(gamma);
  for (; n >= count * S::lanes;
       n -= count * S::lanes, dots += count * S::lanes, y_norms += count * S::lanes) {
    PowersOfTwo<T, typename S::Vector, typename S::Bits, count> powers;
#pragma GCC unroll 8
    for (int v = 0; v < count; ++v) {
      const auto distance =
          (x_norm + S::load(y_norms + v * S::lanes)) - 2 * S::load(dots + v * S::lanes);
      powers.set(v, S::max(rate * S::max(distance, zero), zero - Format<T>::bias));
    }
    // If this were unrolled, GCC would take the vectors one after another again.
#pragma GCC unroll 1
    for (int term = powers.first_term; term >= 0; --term)
      powers.add_term(term);
#pragma GCC unroll 8
    for (int v = 0; v < count; ++v)
      S::store(powers.less(v, offset), dots + v * S::lanes);
  }
  dots_to_distances<T>(dots, n, x_norm, y_norms, 0);
  decay(dots, n, gamma, offset, dots);
}

template <class T> void tanh(T *values, Index n) {
#pragma omp simd
  for (Index j = 0; j < n; ++j) {
    const T e = exp2_less(T(-2 * log2_e) * magnitude(values[j]), T(1));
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

// The sums of one strip with the first n rows of one panel, held in registers throughout. Unlike
// BLAS, this reuses a panel that is already packed and centred, and serves L1 distances too.
template <class T, bool manhattan, int height, int vectors = panel_vectors>
inline void panel_sums(const T *const *x, Index step, Index rows, Index depth, const T *panel,
                       Index panel_step, Index n, bool accumulate, T *out, Index out_stride) {
  using S = Simd<T>;
  if constexpr (vectors > 1)
    if (n <= (vectors - 1) * S::lanes)
      return panel_sums<T, manhattan, height, vectors - 1>(x, step, rows, depth, panel, panel_step,
                                                           n, accumulate, out, out_stride);
  for (Index i = 0; i < rows; ++i)
    for (int v = 0; v < vectors; ++v)
      __builtin_prefetch(out + i * out_stride + v * S::lanes, 1);
  typename S::Vector sums[height][vectors] = {};
  for (Index k = 0; k < depth; ++k, panel += panel_step) {
#pragma GCC unroll 6
    for (int i = 0; i < height; ++i) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) {
        const typename S::Vector y = S::load(panel + v * S::lanes);
        sums[i][v] += manhattan ? S::magnitude(x[i][k * step] - y) : x[i][k * step] * y;
      }
    }
  }
  const bool whole = rows == height && n == vectors * S::lanes;
  T edge[height][S::panel];
#pragma GCC unroll 6
  for (int i = 0; i < height; ++i) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      T *to = (whole ? out + i * out_stride : edge[i]) + v * S::lanes;
      S::store(whole && accumulate ? S::load(to) + sums[i][v] : sums[i][v], to);
    }
  }
  for (Index i = 0; !whole && i < rows; ++i)
    for (Index j = 0; j < n; ++j)
      out[i * out_stride + j] = edge[i][j] + (accumulate ? out[i * out_stride + j] : 0);
}

template <class T>
void sweep_panels(bool manhattan, const T *const *x, Index step, Index rows, Index depth,
                  const T *y, Index y_step, Index y_advance, Index n, bool accumulate, T *out,
                  Index out_stride) {
  constexpr Index width = Simd<T>::panel;
  const T *starts[strip_height];
  for (Index i = 0; i < strip_height; ++i)
    starts[i] = x[i < rows ? i : 0];
  const auto sums = manhattan   ? panel_sums<T, true, strip_height>
                    : rows <= 2 ? panel_sums<T, false, 2>
                                : panel_sums<T, false, strip_height>;
  for (Index j = 0; j < n; j += width)
    sums(starts, step, rows, depth, y + j * y_advance, y_step, n - j < width ? n - j : width,
         accumulate, out + j, out_stride);
}

template <class T>
void strip_sums(bool manhattan, const T *const *x, Index step, Index rows, Index depth,
                const T *panels, Index n, bool accumulate, T *out, Index out_stride) {
  sweep_panels(manhattan, x, step, rows, depth, panels, Simd<T>::panel, depth, n, accumulate, out,
               out_stride);
}

template <class T>
void strip_products(const T *const *x, Index step, Index rows, Index depth, const T *y,
                    Index y_stride, Index n, bool accumulate, T *out, Index out_stride) {
  sweep_panels(false, x, step, rows, depth, y, y_stride, 1, n, accumulate, out, out_stride);
}

template <class T, int bytes> struct Part {
  typedef T Vector __attribute__((vector_size(bytes)));
};

template <class T, int bytes = vector_bytes> inline T sum_of(typename Part<T, bytes>::Vector v) {
  if constexpr (bytes == 2 * sizeof(T)) {
    return v[0] + v[1];
  } else {
    struct Halves {
      typename Part<T, bytes / 2>::Vector low, high;
    };
    const auto halves = __builtin_bit_cast(Halves, v);
    return sum_of<T, bytes / 2>(halves.low + halves.high);
  }
}

template <class T, int width = panel_vectors>
void row_dots(const T *x, Index x_stride, Index rows, Index depth, const T *y, Index n, T *out,
              Index out_stride) {
  using S = Simd<T>;
  constexpr int height = 4;
  const Index padded = (depth + S::lanes - 1) / S::lanes * S::lanes;
  for (; n >= width; n -= width, y += width * padded, out += width)
    for (Index first = 0; first < rows; first += height) {
      Index at[height];
      for (int i = 0; i < height; ++i)
        at[i] = first + i < rows ? first + i : first;
      typename S::Vector sums[height][width] = {};
      for (Index k = 0; k < padded; k += S::lanes) {
        const T *part = x + (k + S::lanes <= depth ? k : depth - S::lanes);
#pragma GCC unroll 4
        for (int i = 0; i < height; ++i) {
#pragma GCC unroll 4
          for (int j = 0; j < width; ++j)
            sums[i][j] += S::load(part + at[i] * x_stride) * S::load(y + j * padded + k);
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < height; ++i) {
#pragma GCC unroll 4
        for (int j = 0; j < width; ++j)
          out[at[i] * out_stride + j] = sum_of<T>(sums[i][j]);
      }
    }
  if constexpr (width > 1)
    row_dots<T, width - 1>(x, x_stride, rows, depth, y, n, out, out_stride);
}

#include "support/site_loops.hpp"

template <class T>
void spread(const T *values, const T *centre, Index n, Index stride, const T *ahead, T *out) {
  using S = Simd<T>;
  Index first = 0;
  for (; first + S::panel <= n; first += S::panel, out += stride)
    for (Index j = 0; j < S::panel; j += S::lanes) {
      if (j * sizeof(T) % line_bytes == 0)
        __builtin_prefetch(ahead + first + j);
      const typename S::Vector v = S::load(values + first + j);
      S::store(centre ? v - S::load(centre + first + j) : v, out + j);
    }
  if (first == n)
    return;
  __builtin_prefetch(ahead + n - 1);
  for (Index j = 0; j < S::panel; j += S::lanes)
    S::store(typename S::Vector{}, out + j);
  for (Index j = first; j < n; ++j)
    out[j - first] = centre ? values[j] - centre[j] : values[j];
}

template <class T> void fetch(const T *values, Index n) {
  for (Index j = 0; j < n; j += line_bytes / sizeof(T))
    __builtin_prefetch(values + j, 0, 2);
  __builtin_prefetch(values + n - 1, 0, 2);
  asm volatile(""); // GCC would drop a loop that does nothing else
}

template <class T> Index first_below(const T *values, const T *limits, Index n) {
  using S = Simd<T>;
  Index j = 0;
  for (; j + 2 * S::lanes <= n; j += 2 * S::lanes) {
    const typename S::Vector none{}, one = none + 1;
    const auto below = [&](Index k) {
      return S::load(values + k) < S::load(limits + k) ? one : none;
    };
    if (sum_of<T>(below(j) + below(j + S::lanes)) > 0)
      break;
  }
  while (j < n && !(values[j] < limits[j]))
    ++j;
  return j;
}

template <class T> Index count_signs(const T *a, const T *b, T factor, bool positive, Index n) {
  const T sign = positive ? 1 : -1, slope = -sign * factor;
  int count = 0;
#pragma omp simd reduction(+ : count)
  for (Index j = 0; j < n; ++j)
    count += sign * a[j] >= slope * b[j];
  return count;
}

template <class T> Index first_other_sign(const T *a, const T *b, const int *flags, Index n) {
  constexpr Index chunk = 64;
  const auto differs = [&](Index j) {
    return __builtin_bit_cast(int, float(a[j] - b[j])) ^ flags[j];
  };
  Index first = 0;
  for (; first + chunk <= n; first += chunk) {
    int any = 0;
#pragma omp simd reduction(| : any)
    for (Index j = 0; j < chunk; ++j)
      any |= differs(first + j);
    if (any < 0)
      break;
  }
  while (first < n && differs(first) >= 0)
    ++first;
  return first;
}

template <class T> void add_to(const T *values, Index n, double *sums) {
#pragma omp simd
  for (Index j = 0; j < n; ++j)
    sums[j] += values[j];
}

template <class T, int vectors = 8>
void add_combination(const T *values, const int *columns, Index count, const T *matrix,
                     Index stride, Index n, T *out) {
  using S = Simd<T>;
  for (; n >= vectors * S::lanes;
       n -= vectors * S::lanes, matrix += vectors * S::lanes, out += vectors * S::lanes) {
    typename S::Vector sums[vectors] = {};
    for (Index e = 0; e < count; ++e)
      for (int v = 0; v < vectors; ++v)
        sums[v] += values[e] * S::load(matrix + columns[e] * stride + v * S::lanes);
    for (int v = 0; v < vectors; ++v)
      S::add(sums[v], out + v * S::lanes);
  }
  if constexpr (vectors > 1)
    return add_combination<T, vectors - 1>(values, columns, count, matrix, stride, n, out);
  // Four sums, so that each addition need not wait for the one before.
  for (Index j = 0; j < n; ++j) {
    T sums[4] = {};
    Index e = 0;
    for (; e + 4 <= count; e += 4)
      for (int k = 0; k < 4; ++k)
        sums[k] += values[e + k] * matrix[columns[e + k] * stride + j];
    for (; e < count; ++e)
      sums[0] += values[e] * matrix[columns[e] * stride + j];
    out[j] += (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
}

template <class T>
void add_multiples(const T *values, const int *columns, Index count, const T *row, Index n,
                   T *matrix, Index stride) {
  using S = Simd<T>;
  const Index whole = n / S::lanes * S::lanes;
  for (Index e = 0; whole > 0 && e < count; ++e) {
    T *to = matrix + columns[e] * stride;
    const T value = values[e];
    for (Index j = 0; j < whole; j += S::lanes)
      S::add(value * S::load(row + j), to + j);
  }
  for (Index j = whole; j < n; ++j) {
    const T factor = row[j];
#pragma GCC unroll 4
    for (Index e = 0; e < count; ++e)
      matrix[columns[e] * stride + j] += values[e] * factor;
  }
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
constexpr Loops<T> table{subtract<T>,
                         add_squared_norms<T>,
                         dots_to_distances<T>,
                         decay<T>,
                         decay_dots<T>,
                         tanh<T>,
                         polynomial<T>,
                         strip_sums<T>,
                         strip_products<T>,
                         row_dots<T>,
                         Simd<T>::panel,
                         Simd<T>::lanes,
                         spread<T>,
                         fetch<T>,
                         first_below<T>,
                         count_signs<T>,
                         add_site_rows<T>,
                         remove_site_effect<T>,
                         first_other_sign<T>,
                         add_to<T>,
                         add_combination<T>,
                         add_multiples<T>,
                         add_deviations<T>};
} // namespace

#define QUOTE(name) #name
#define NAME_OF(name) QUOTE(name)
extern constexpr InstructionSet INSTRUCTION_SET{NAME_OF(INSTRUCTION_SET), table<float>,
                                                table<double>};
} // namespace domainshift
