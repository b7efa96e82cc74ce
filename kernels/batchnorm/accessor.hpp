// Predicated loads and stores of a thread's packs: one vector access where a pack is whole and its
// tensor allows that, and otherwise what the tensor's AccessKind says.
#pragma once

#include "kernels/batchnorm/tile_iterator.hpp"

namespace kernels::detail::batchnorm {

/// A pack, widened to floats.
template <int Width>
struct FloatPack {
  float at[Width];

  KERNELS_DEVICE float& operator[](int j) { return at[j]; }
  KERNELS_DEVICE float operator[](int j) const { return at[j]; }

  KERNELS_DEVICE void operator+=(const FloatPack& other) {
    KERNELS_UNROLL
    for (int j = 0; j < Width; ++j) at[j] += other[j];
  }
};

template <class T, int Width>
KERNELS_DEVICE FloatPack<Width> to_floats(Pack<T, Width> pack) {
  FloatPack<Width> values;
  KERNELS_UNROLL
  for (int j = 0; j < Width; ++j) values[j] = widen<float>(pack[j]);
  return values;
}

/// Accesses one tensor at the positions that a TileIterator gives.
template <class Iterator>
class PredicatedAccessor {
 public:
  using T = typename Iterator::Element;
  using PackType = Pack<T, Iterator::width>;
  /// Whether the kernel has the code for every AccessKind, or only for `packs`.
  static constexpr bool any_kind = Iterator::specialization == Specialization::generic_strided;

  KERNELS_DEVICE PredicatedAccessor(const Params& params, const TensorRef& tensor,
                                    const Iterator& iter)
      : extents_(params.element_extents),
        tensor_(tensor),
        iter_(iter),
        pointer_(iter.pointer_into(tensor)) {}

  KERNELS_DEVICE bool by_packs() const { return !any_kind || tensor_.access == AccessKind::packs; }

  /// For a tensor that is accessed by packs.
  KERNELS_DEVICE T* address(int step) const { return iter_.pack_address(pointer_, step); }

  /// Loads a pack element by element. Those outside the tile read as 0.
  KERNELS_DEVICE PackType gather(int step) const {
    T elements[width] = {};
    for_each_element(step, [&](int j, const T* element) { elements[j] = *element; });
    return PackType::of([&](int j) { return elements[j]; });
  }

  /// Loads the packs from the step `first` on, of a tensor that is not accessed by packs. All their
  /// loads are in flight together. Returns a bit for each pack, which is set for the few that only
  /// gather() can load: those that reach past the tensor's end, or are not Span::within_two_axes.
  template <int Steps>
  KERNELS_DEVICE unsigned load_strided(int first, PackType (&packs)[Steps]) const {
    if (tensor_.access == AccessKind::elements) return ~0U;
    unsigned left_out = 0;
    Span spans[Steps];
    KERNELS_UNROLL
    for (int p = 0; p < Steps; ++p) {
      spans[p] = span_of(first + p);
      if (first + p < iter_.loadable_steps() && spans[p].within_two_axes) continue;
      // The tensor's first pack stands in, as conditional loads would wait for each other.
      spans[p] = extents_.first_span(width);
      left_out |= 1U << p;
    }
    const auto load_each = [&](const auto& load) KERNELS_INLINE_LAMBDA {
      KERNELS_UNROLL
      for (int p = 0; p < Steps; ++p) packs[p] = load(spans[p]);
    };
    if (tensor_.access == AccessKind::unaligned) {
      load_each([&](const Span& span) { return PackType::load_unaligned(at(span.offset)); });
    } else if (tensor_.access == AccessKind::constant) {
      load_each([&](const Span& span) {
        const T before = *at(span.offset);
        const T after = *at(span.offset + (span.run < width ? tensor_.wrap_stride : 0));
        return PackType::of([&](int j) { return j < span.run ? before : after; });
      });
    } else {
      load_each([&](const Span& span) {
        T elements[width];
        for_each_element(span, [&](int j, const T* element) { elements[j] = *element; });
        return PackType::of([&](int j) { return elements[j]; });
      });
    }
    return left_out;
  }

  KERNELS_DEVICE void write(int step, const FloatPack<Iterator::width>& values) const {
    const PackType pack = PackType::rounded([&](int j) { return values[j]; });
    const auto store = [&](int j, T* element) { *element = pack[j]; };
    if (iter_.is_whole(step)) [[likely]] {
      if (by_packs()) return pack.template store<CacheHint::streaming>(address(step));
      const Span span = span_of(step);
      if (tensor_.strides[0] == 1 && span.run == width)
        return pack.store_unaligned(at(span.offset));
    }
    for_each_element(step, store);
  }

 private:
  static constexpr int width = Iterator::width;

  KERNELS_DEVICE T* at(int64_t offset) const { return static_cast<T*>(tensor_.base) + offset; }

  KERNELS_DEVICE int64_t position_of(int step) const {
    const auto [row, column] = iter_.coordinate(step);
    return row * iter_.tiling().row_length + column;
  }

  KERNELS_DEVICE Span span_of(int step) const {
    return extents_.span(position_of(step), width, tensor_.strides);
  }

  /// Calls `visit(j, address)` for each element of a pack that is within two axes.
  template <class Visit>
  KERNELS_DEVICE void for_each_element(const Span& span, const Visit& visit) const {
    const unsigned wraps = extents_.wraps << span.run;
    T* element = at(span.offset);
    KERNELS_UNROLL
    for (int j = 0; j < width; ++j) {
      if (j > 0) element += (wraps >> j & 1) != 0 ? tensor_.wrap_stride : tensor_.strides[0];
      visit(j, element);
    }
  }

  /// Calls `visit(j, address)` for each of the pack's elements that belongs to the tile.
  template <class Visit>
  KERNELS_DEVICE void for_each_element(int step, const Visit& visit) const {
    const Mask mask = iter_.mask(platform::opaque(step));
    if (by_packs()) {
      T* start = address(step);
      KERNELS_UNROLL
      for (int j = 0; j < width; ++j) {
        if (platform::opaque(mask).has(j)) visit(j, start + j);
      }
    } else {
      const int64_t start = position_of(step);
      KERNELS_UNROLL
      for (int j = 0; j < width; ++j) {
        if (platform::opaque(mask).has(j))
          visit(j, at(extents_.offset(start + j, tensor_.strides)));
      }
    }
  }

  const Extents& extents_;
  const TensorRef& tensor_;
  const Iterator& iter_;
  StridedPointer pointer_;
};

}  // namespace kernels::detail::batchnorm
