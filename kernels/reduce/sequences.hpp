// Where the steps of a batch of sequences lie, from the table that the caller keeps on the device.
// Whatever the table holds, no step leaves the batch x max_length vectors of the tensor.
#pragma once

#include "kernels/common/indexer.hpp"

#include <cstdint>

namespace kernels::detail::reduce {

struct Sequences {
  enum class Kind : std::uint8_t { none, padded, packed_batch_major, packed_time_major };

  Kind kind = Kind::none;
  const std::int32_t* table = nullptr;
  int64_t batch = 0;
  int64_t max_length = 0;
  /// Elements per vector.
  int64_t vector = 0;

  constexpr int64_t length(int64_t sample) const {
    if (kind == Kind::padded) return clamp(table[sample], max_length);
    if (kind == Kind::packed_batch_major) {
      return clamp(vectors_before(sample + 1) - vectors_before(sample), max_length);
    }
    // The samples still running never grow in number: find the first step without this one.
    int64_t low = 0;
    for (int64_t high = max_length; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (vectors_before(middle + 1) - vectors_before(middle) > sample) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  /// What a sample adds to the offset that strides give it.
  constexpr int64_t sample_offset(int64_t sample) const {
    return kind == Kind::packed_batch_major ? vectors_before(sample) * vector : 0;
  }

  /// Stands in for the stride of time in packed time-major memory.
  constexpr int64_t step_offset(int64_t step) const {
    return clamp(table[step], batch * (max_length - 1)) * vector;
  }

 private:
  static constexpr int64_t clamp(int64_t value, int64_t most) {
    if (value < 0) return 0;
    return value < most ? value : most;
  }
  constexpr int64_t vectors_before(int64_t entry) const {
    return clamp(table[entry], batch * max_length);
  }
};

}  // namespace kernels::detail::reduce
