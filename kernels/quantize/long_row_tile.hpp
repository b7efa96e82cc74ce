// A thread's vectors in a tile of the long-row kernel, and their loads and stores.
#pragma once

#include "kernels/common/block_reduce.hpp"
#include "kernels/formats/codes.hpp"
#include "kernels/formats/unaligned_vec8.hpp"
#include "kernels/quantize/row_tile.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::quantize {

/// Steps through a thread's vectors. Offsets from a common start would each take registers.
template <class T>
struct VecPointer {
  T* at;
  int64_t step;

  KERNELS_DEVICE void advance() { at += step; }
};

/// A tile lies within one run of one row. With `Aligned`, each vector is
/// whole or has no elements.
template <bool Aligned>
class LongRowTile : public RowTile<long_row_vecs> {
 public:
  KERNELS_DEVICE LongRowTile(const Geometry& geometry, const LongRowTiling& tiling, int block)
      : RowTile(tiling), vecs_(tiling.vecs) {
    const Dim& along = geometry.dims[0];
    const auto [row, tile] = along.parts.divide(group_in(block));
    const auto [run, tile_in_run] = tiling.tiles_per_run.divide(tile);
    const int most = tiling.vecs * vec_size << tiling.threads_log2;
    const int64_t in_run = tile_in_run * most;
    const int64_t start = run * tiling.run_length + in_run;
    if (row < tiling.rows && start < along.extent && in_run < tiling.run_length) {
      length_ = at_most(along.extent - start, at_most(tiling.run_length - in_run, most));
      row_index_ = static_cast<int>(row);
    }
    place(geometry.offsets(row, 1), start, start + length_, true);
    own_vecs_ = ((vec(0).rest - 1) >> (vec_size_log2 + threads_log2())) + 1;
  }

  /// The tile's elements. Only a tile that has some may write anything.
  KERNELS_DEVICE int length() const { return length_; }
  /// Valid with a producer, whose rows are fewer than 2^31.
  KERNELS_DEVICE int row_index() const { return row_index_; }
  /// The vectors that any thread of the grid has.
  KERNELS_DEVICE int vecs() const { return vecs_; }

  /// The elements from one of the thread's vectors to the next.
  KERNELS_DEVICE int step() const { return vec_size << threads_log2(); }

  /// Whether the thread has elements in a vector, and how many.
  KERNELS_DEVICE bool has(int p) const { return p < own_vecs_; }
  KERNELS_DEVICE int count(int p) const { return Aligned ? vec_size : vec(p).count(); }

  template <class T>
  KERNELS_DEVICE VecPointer<T> pointer_into(T* row, int64_t stride, int p = 0) const {
    if (Aligned) stride = 1;
    return {row + vec(p).first * stride, stride * step()};
  }

  /// Loads the vectors from `first` on, over zeros.
  template <class T, int Count>
  KERNELS_DEVICE void load(Vec8<T> (&values)[Count], int first, const HighPrecisionTensor& tensor,
                           int64_t row_offset, int64_t stride) const {
    VecPointer from = pointer_into(static_cast<const T*>(tensor.data) + row_offset, stride, first);
    if constexpr (!Aligned) {
      const int64_t start = row_offset + vec(first).first;
      const int reach = std::min(vec(first).rest, Count * step());
      if (can_load_around(start, start + reach, tensor.span)) return load_around(values, first, from);
    }
    KERNELS_UNROLL
    for (int k = 0; k < Count; ++k, from.advance()) {
      if (has(first + k))
        values[k] = Vec8<T>::template load<CacheHint::keep>(from.at, stride, count(first + k), Aligned);
    }
  }

  template <class T>
  KERNELS_DEVICE void store(const Vec8<T> (&values)[long_row_vecs], const RowMatrix& matrix) const {
    VecPointer to = pointer_into(static_cast<T*>(matrix.data) + matrix.row_offset(row_index_), matrix.stride);
    KERNELS_UNROLL
    for (int p = 0; p < long_row_vecs; ++p, to.advance()) {
      if (has(p)) values[p].store(to.at, matrix.stride, count(p), is_whole(p, matrix));
    }
  }

  KERNELS_DEVICE bool is_whole(int p, const HighPrecisionTensor& tensor) const {
    return Aligned || vec(p).is_whole(tensor.aligned);
  }

  template <class Element>
  KERNELS_DEVICE VecPointer<uint8_t> codes_in(const QuantizedTensor& quantized) const {
    return {Codes<Element>::at(quantized, row().code + vec(0).first), Element::bits << threads_log2()};
  }

  /// Stores one vector's codes. The whole wavefront must call it.
  template <class Element>
  KERNELS_DEVICE void store_codes(uint8_t* to, int p, uint64_t codes) const {
    using Coded = Codes<Element>;
    if constexpr (Aligned) {
      if (has(p)) Coded::store(to, codes, vec_size, true);
    } else {
      const int last = std::min(1 << threads_log2(), 32) - 1;
      const int lane = thread_index() & last;
      const uint64_t next = shuffle_xor(codes, lane ^ ((lane + 1) & last));
      if (has(p)) Coded::store_unaligned(to, codes, next, vec(p).rest, lane == 0, lane == last);
    }
  }

 private:
  template <class T, int Count>
  KERNELS_DEVICE void load_around(Vec8<T> (&values)[Count], int first, VecPointer<const T> from) const {
    UnalignedVec8<T> words[Count];
    // A row's vectors are all misaligned alike.
    const int lead = UnalignedVec8<T>::lead_bytes(from.at);
    KERNELS_UNROLL
    for (int k = 0; k < Count; ++k, from.advance()) {
      if (has(first + k)) words[k].load(from.at, lead);
    }
    KERNELS_UNROLL
    for (int k = 0; k < Count; ++k) {
      if (has(first + k)) values[k] = words[k].shifted(lead, count(first + k));
    }
  }

  int vecs_;
  int own_vecs_ = 0;
  int length_ = 0;
  int row_index_ = 0;
};

}  // namespace kernels::detail::quantize
