// Borrowed and owned matrices, and their division into blocks.
#pragma once
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

namespace domainshift {
using Index = std::ptrdiff_t;

struct Range {
  Index begin, end;
  Index size() const { return end - begin; }
  bool operator==(const Range &) const = default;
};

// Splits [0, total) into nearly equal blocks of about `largest`, in whole vectors.
struct Blocks {
  Index total, size, count;

  Blocks(Index total, Index largest) : total(total) {
    const Index wanted = std::max<Index>(1, (total + largest - 1) / largest);
    size = std::max<Index>(1, ((total + wanted - 1) / wanted + 15) / 16) * 16;
    count = (total + size - 1) / size;
  }
  static Blocks at_most(Index total, Index count) { return {total, total / count + 1}; }
  Range operator[](Index block) const {
    return {block * size, std::min(total, (block + 1) * size)};
  }
};

// Borrowed dense matrix with strides in elements; the caller keeps the data alive.
template <class T> struct View {
  T *data = nullptr;
  Index rows = 0, cols = 0, row_stride = 0, col_stride = 1;

  T &operator()(Index i, Index j) const { return data[i * row_stride + j * col_stride]; }
  T *row(Index i) const { return data + i * row_stride; }
  View t() const { return {data, cols, rows, col_stride, row_stride}; }
  View block(Range r, Range c) const {
    return {data + r.begin * row_stride + c.begin * col_stride, r.size(), c.size(), row_stride,
            col_stride};
  }
  View take_rows(Range r) const { return block(r, {0, cols}); }
  View take_cols(Range c) const { return block({0, rows}, c); }
  operator View<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, rows, cols, row_stride, col_stride};
  }
};

// A read-only argument. It takes no part in deduction, so that a View<T> converts to it.
template <class T> using Input = std::type_identity_t<View<const T>>;

// Uninitialised, cache-line aligned memory that only grows.
template <class T> class Buffer {
public:
  View<T> shaped(Index rows, Index cols) {
    if (rows * cols > capacity_) {
      storage_.reset(static_cast<T *>(::operator new(sizeof(T) * rows * cols, alignment)));
      capacity_ = rows * cols;
    }
    return {storage_.get(), rows, cols, cols, 1};
  }
  T *sized(Index size) { return shaped(1, size).data; }

private:
  static constexpr std::align_val_t alignment{64};
  struct Release {
    void operator()(T *memory) const { ::operator delete(memory, alignment); }
  };
  std::unique_ptr<T, Release> storage_;
  Index capacity_ = 0;
};

// a(i, j) = value(i, j), with the inner loop along whichever side is long enough to repay it.
template <class T, class Value> void assign(View<T> a, Value value) {
  if (a.cols < 8)
    for (Index j = 0; j < a.cols; ++j)
      for (Index i = 0; i < a.rows; ++i)
        a(i, j) = T(value(i, j));
  else
    for (Index i = 0; i < a.rows; ++i)
      for (Index j = 0; j < a.cols; ++j)
        a(i, j) = T(value(i, j));
}

template <class T> void fill(View<T> a, std::type_identity_t<T> value) {
  for (Index i = 0; i < a.rows; ++i)
    std::fill_n(a.row(i), a.cols, value);
}
} // namespace domainshift
