// A block of sparse rows, listed by column, in memory that follows its entries and not its width.
#pragma once
#include "support/rows.hpp"
#include <bit>
#include <numeric>
#include <span>
#include <vector>

namespace domainshift {

template <class T> class ColumnIndex {
public:
  struct Entry {
    std::int32_t row; // within the block
    T value;
  };

  void assign(const Rows<T> &x, Range block) {
    const Index first = x.starts[block.begin], count = x.starts[block.end] - first;
    // A table that is mostly empty answers nearly every look-up at its first probe.
    const int bits = int(std::bit_width(std::uint64_t(4 * count + 1)));
    const bool hashes = (Index(1) << bits) < x.cols;
    shift_ = 64 - bits;
    columns_.assign(hashes ? Index(1) << bits : 0, vacant);
    starts_.assign((hashes ? std::ssize(columns_) : x.cols) + 2, 0);
    for (const std::int32_t column : std::span(x.columns + first, count)) {
      const Index slot = slot_of(column);
      if (hashes)
        columns_[slot] = column;
      ++starts_[slot + 2];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    entries_.resize(count);
    for (Index j = 0; j < block.size(); ++j)
      for (auto [e, end] = x.entries(block.begin + j); e < end; ++e)
        entries_[starts_[slot_of(x.columns[e]) + 1]++] = {std::int32_t(j), x.values[e]};
  }

  // By ascending row.
  std::span<const Entry> operator[](std::int32_t column) const {
    const Index slot = slot_of(column);
    return {entries_.data() + starts_[slot], entries_.data() + starts_[slot + 1]};
  }

private:
  static constexpr std::int32_t vacant = -1;
  // Each slot's column, by Fibonacci hashing and linear probing. Empty if slots are the columns.
  std::vector<std::int32_t> columns_;
  int shift_ = 0;
  std::vector<Index> starts_;
  std::vector<Entry> entries_;

  // The column's slot, or else the vacant one where it would go.
  Index slot_of(std::int32_t column) const {
    if (columns_.empty())
      return column;
    auto slot = std::uint64_t(column) * 0x9E3779B97F4A7C15u >> shift_;
    while (columns_[slot] != column && columns_[slot] != vacant)
      slot = (slot + 1) & (columns_.size() - 1);
    return Index(slot);
  }
};
} // namespace domainshift
