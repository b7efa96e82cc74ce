// A thread's vectors in a tile of the long-row kernel, and their loads and stores.
#pragma once

#include "kernels/common/block_reduce.hpp"
#include "kernels/formats/codes.hpp"
#include "kernels/formats/unaligned_codes.hpp"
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

/// A tile lies within one run of one row, and `row().scale` is that run's. With `Aligned`, each
/// vector is whole or has no elements.
template <bool Aligned, int Vecs>
class LongRowTile : public RowTile<Vecs> {
  using Base = RowTile<Vecs>;
  using Base::threads_log2;

 public:
  using Base::row;
  using Base::vec;
  static constexpr bool aligned = Aligned;
  static constexpr int max_vecs = Vecs;

  KERNELS_DEVICE LongRowTile(const Geometry& geometry, const LongRowTiling& tiling, int block)
      : Base(tiling.threads_log2), vecs_(tiling.vecs) {
    // The groups past the last tile repeat it, without elements.
    const int wanted = block * Base::groups() + Base::group();
    const auto [index, tile] = tiling.tiles_per_row.divide(at_most(wanted, tiling.count - 1));
    const Offsets& step = tiling.row_step;
    Offsets offsets = tiling.has_even_rows
                          ? Offsets{index * step.value, index * step.code, index * step.scale}
                          : geometry.offsets(index, 1);
    const int most = tiling.vecs * this->step();
    int64_t start = 0;
    length_ = at_most(tiling.run_length, most);
    if (tile > 0) {
      const auto [run, tile_in_run] = tiling.tiles_per_run.divide(tile);
      const int64_t in_run = int64_t{tile_in_run} * most;
      start = run * tiling.run_length + in_run;
      length_ = start < tiling.row_length
                    ? at_most(tiling.row_length - start, at_most(tiling.run_length - in_run, most))
                    : 0;
      if (run > 0) offsets.scale += geometry.dims[0].scale(run);
    }
    if (wanted >= tiling.count) length_ = 0;
    row_index_ = index;
    Base::place(offsets, start, length_);
    own_vecs_ = vecs_in(vec(0).rest);
    // A row's last few elements must not cost every wavefront a round.
    if (!Aligned && threads_log2() >= 6)
      vecs_ = vecs_in(vec(0).rest + thread_index() % platform::wave_size() * vec_size);
  }

  /// The tile's elements. Only a tile that has some may write anything.
  KERNELS_DEVICE int length() const { return length_; }
  KERNELS_DEVICE int row_index() const { return row_index_; }
  /// No thread of the wavefront has more vectors. It is the same for them all.
  KERNELS_DEVICE int vecs() const { return vecs_; }

  /// The elements from one of the thread's vectors to the next.
  KERNELS_DEVICE int step() const { return vec_size << threads_log2(); }

  /// Whether the thread has elements in a vector, and how many. Comparing again costs less than
  /// keeping eight results.
  KERNELS_DEVICE bool has(int p) const { return p < platform::recomputed(own_vecs_); }
  KERNELS_DEVICE int count(int p) const { return Aligned ? vec_size : vec(p).count(); }

  /// Calls `visit(p)` for the vectors that the thread has, among every `Step`th of the `Count` from
  /// `first` on.
  template <int Count = Vecs, int Step = 1, class Visit>
  KERNELS_DEVICE void for_each(const Visit& visit, int first = 0) const {
    KERNELS_UNROLL
    for (int k = 0; k < Count; k += Step) {
      if (has(first + k)) {
        visit(first + k);
      } else if (platform::has_cheap_divergent_break) {
        break;
      }
    }
  }

  template <class T>
  KERNELS_DEVICE VecPointer<T> pointer_into(T* start, int64_t stride, int p = 0) const {
    if (Aligned) stride = 1;
    return {start + vec(p).first * stride, stride * step()};
  }

  /// Loads the vectors from `first` on, over zeros.
  template <class T, int Count>
  KERNELS_DEVICE void load(Vec8<T> (&values)[Count], int first, const HighPrecisionTensor& tensor,
                           int64_t row_offset, int64_t stride) const {
    VecPointer from = pointer_into(static_cast<const T*>(tensor.data) + row_offset, stride, first);
    if constexpr (!Aligned) {
      const int64_t start = row_offset + vec(first).first;
      const int reach = std::min(vec(first).rest, Count * step());
      if (can_load_around(start, start + reach, tensor.span))
        return load_around(values, first, from);
    }
    KERNELS_UNROLL
    for (int k = 0; k < Count; ++k, from.advance()) {
      if (has(first + k))
        values[k] =
            Vec8<T>::template load<CacheHint::keep>(from.at, stride, count(first + k), Aligned);
    }
  }

  template <class T>
  KERNELS_DEVICE void store(const Vec8<T> (&values)[Vecs], const RowMatrix& matrix) const {
    VecPointer to =
        pointer_into(static_cast<T*>(matrix.data) + matrix.row_offset(row_index_), matrix.stride);
    for_each([&](int p) KERNELS_INLINE_LAMBDA {
      values[p].store(to.at, matrix.stride, count(p), is_whole(p, matrix));
      to.advance();
    });
  }

  KERNELS_DEVICE bool is_whole(int p, const HighPrecisionTensor& tensor) const {
    return Aligned || vec(p).is_whole(tensor.aligned);
  }

  /// Stores `codes(p)` for each vector. The whole wavefront must call it.
  template <class Element, class Encode>
  KERNELS_DEVICE void store_codes(const QuantizedTensor& quantized, const Encode& codes) const {
    VecPointer<uint8_t> to{Codes<Element>::at(quantized, row().code + vec(0).first),
                           Element::bits << threads_log2()};
    if constexpr (Aligned) {
      for_each([&](int p) KERNELS_INLINE_LAMBDA {
        Codes<Element>::store(to.at, codes(p), vec_size, true);
        to.advance();
      });
    } else {
      // A tile has two threads or more, so a thread's codes are all misaligned alike.
      const UnalignedCodes<Element> unaligned(to.at);
      const int last = at_most(1 << threads_log2(), 32) - 1;
      const int lane = thread_index() & last;
      const uint32_t usual = unaligned.stores_for(2 * vec_size, lane == 0, lane == last);
      const int last_vec = has(0) ? own_vecs_ - 1 : 0;
      const uint32_t final =
          has(0) ? unaligned.stores_for(vec(last_vec).rest, lane == 0, lane == last) : 0;
      KERNELS_UNROLL
      for (int p = 0; p < Vecs; ++p, to.advance()) {
        if (p >= vecs_) break;
        const uint64_t own = codes(p);
        const uint64_t next = shuffle_xor(own, lane ^ ((lane + 1) & last));
        unaligned.store(to.at, own, next, p < last_vec ? usual : p == last_vec ? final : 0);
      }
    }
  }

 private:
  KERNELS_DEVICE int vecs_in(int rest) const {
    return ((rest - 1) >> (vec_size_log2 + threads_log2())) + 1;
  }

  template <class T, int Count>
  KERNELS_DEVICE void load_around(Vec8<T> (&values)[Count], int first,
                                  VecPointer<const T> from) const {
    UnalignedVec8<T> pairs[Count];
    // A row's vectors are all misaligned alike.
    const bool odd = UnalignedVec8<T>::is_odd(from.at);
    KERNELS_UNROLL
    for (int k = 0; k < Count; ++k, from.advance()) {
      if (has(first + k)) pairs[k].load(from.at, odd);
    }
    KERNELS_UNROLL
    for (int k = 0; k < Count; ++k) {
      values[k] = pairs[k].shifted(odd);
      if (first + k + 1 == own_vecs_) values[k].truncate(count(first + k));
    }
  }

  int vecs_;
  int own_vecs_ = 0;
  int length_ = 0;
  int row_index_ = 0;
};

}  // namespace kernels::detail::quantize
