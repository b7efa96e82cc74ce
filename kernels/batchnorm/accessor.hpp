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
  /// Whether the kernel has the code to load by every AccessKind, or only by `packs`.
  static constexpr bool any_kind = reads_any_strides(Iterator::specialization);

  KERNELS_DEVICE PredicatedAccessor(const Params& params, const TensorRef& tensor,
                                    const Iterator& iter)
      : params_(params), tensor_(tensor), iter_(iter), pointer_(iter.pointer_into(tensor)) {}

  KERNELS_DEVICE bool by_packs() const { return !any_kind || tensor_.access == AccessKind::packs; }

  /// For a tensor that is accessed by packs.
  KERNELS_DEVICE T* address(int step) const { return iter_.pack_address(pointer_, step); }

  KERNELS_DEVICE bool is_indexed() const {
    return any_kind && tensor_.access == AccessKind::indexed;
  }

  /// The address of a pack's first element, for any AccessKind but `elements`.
  KERNELS_DEVICE T* indexed_address(int step) const {
    return at(span_at(small_position_of(step)).offset);
  }

  /// Loads a pack element by element. Those outside the tile read as 0.
  KERNELS_DEVICE PackType gather(int step) const {
    const Mask mask = iter_.mask(platform::opaque(step));
    if constexpr (!any_kind) {
      const T* start = address(step);
      return PackType::of([&](int j) { return platform::opaque(mask).has(j) ? start[j] : T{}; });
    } else {
      PackType pack{};
      KERNELS_NO_UNROLL
      for (int j = 0; j < width; ++j) pack = shifted(pack, mask.has(j) ? *look_up(step, j) : T{});
      return pack;
    }
  }

  /// Loads the packs from the step `first` on, of a tensor that is not accessed by packs. All their
  /// loads are in flight together. Returns a bit for each pack that only gather() can load: all of
  /// them for `elements`, and else those that reach past the tensor's end or its second axis's.
  template <int Steps>
  KERNELS_DEVICE unsigned load_strided(int first, PackType (&packs)[Steps]) const {
    if (tensor_.access == AccessKind::elements) return ~0U;
    unsigned left_out = 0;
    Span spans[Steps];
    KERNELS_UNROLL
    for (int p = 0; p < Steps; ++p) {
      const int position = small_position_of(first + p);
      const bool regular = first + p < iter_.loadable_steps() && is_within_two_axes(position);
      // Conditional loads would wait for each other, so the tensor's first pack stands in.
      const Span own = span_at(position);
      spans[p] = regular ? own : span_at(0);
      left_out |= (regular ? 0U : 1U) << p;
    }
    const auto load_each = [&](const auto& load) KERNELS_INLINE_LAMBDA {
      KERNELS_UNROLL
      for (int p = 0; p < Steps; ++p) packs[p] = load(spans[p]);
    };
    if (tensor_.access <= AccessKind::unaligned) {
      load_each([&](const Span& span) { return PackType::load_unaligned(at(span.offset)); });
    } else if (tensor_.access == AccessKind::constant) {
      load_each([&](const Span& span) {
        const T before = *at(span.offset);
        const T after =
            *at(span.offset + (span.run < width ? tensor_.small_strides.first_wrap : 0));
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
    PackType pack = PackType::rounded([&](int j) { return values[j]; });
    const bool writes_packs =
        Iterator::specialization != Specialization::generic_strided || by_packs();
    if (iter_.is_whole(step)) [[likely]] {
      if (writes_packs) return pack.template store<CacheHint::streaming>(address(step));
      if (tensor_.access <= AccessKind::unaligned)
        return pack.store_unaligned(indexed_address(step));
    }
    const Mask mask = iter_.mask(platform::opaque(step));
    const auto store = [&](int j, T* element) {
      if (platform::opaque(mask).has(j)) *element = pack[j];
    };
    if (writes_packs) {
      T* start = address(step);
      KERNELS_UNROLL
      for (int j = 0; j < width; ++j) store(j, start + j);
    } else if (tensor_.access != AccessKind::elements &&
               is_within_two_axes(small_position_of(step))) {
      for_each_element(span_at(small_position_of(step)), store);
    } else {
      KERNELS_NO_UNROLL
      for (int j = 0; j < width; ++j, pack = shifted(pack, T{})) {
        if (mask.has(j)) *look_up(step, j) = pack[0];
      }
    }
  }

 private:
  static constexpr int width = Iterator::width;

  /// A pack that lies within two axes of Params::small_extents.
  struct Span {
    /// Its first element's.
    unsigned offset;
    /// Its elements that come before the first axis wraps around.
    int run;
  };

  /// The pack without its first element, and with a new last one. A loop that is not unrolled can
  /// go through a pack only like this.
  static KERNELS_DEVICE PackType shifted(const PackType& pack, T last) {
    return PackType::of([&](int j) { return j + 1 < width ? pack[j + 1] : last; });
  }

  template <class Offset>
  KERNELS_DEVICE T* at(Offset offset) const {
    return static_cast<T*>(tensor_.base) + offset;
  }

  /// Finds an element of any tensor, slowly.
  KERNELS_DEVICE T* look_up(int step, int j) const {
    const auto [row, column] = iter_.coordinate(step);
    return at(params_.element_extents.offset(row * iter_.tiling().row_length + column + j,
                                             tensor_.strides));
  }

  /// The flat position of a pack. For a step that the thread has not, it is any number from 0 up.
  KERNELS_DEVICE int small_position_of(int step) const {
    const auto [row, column] = iter_.coordinate(step);
    return static_cast<int>(
        (static_cast<unsigned>(row) * static_cast<unsigned>(iter_.tiling().row_length) +
         static_cast<unsigned>(column)) &
        SmallExtents::unbounded);
  }

  KERNELS_DEVICE bool is_within_two_axes(int position) const {
    return params_.small_extents.left_in_first_two(position) >= width;
  }

  KERNELS_DEVICE Span span_at(int position) const {
    return {params_.small_extents.offset(position, tensor_.small_strides),
            std::min(params_.small_extents.left_in_first(position), int{width})};
  }

  /// Calls `visit(j, address)` for each of the pack's elements.
  template <class Visit>
  KERNELS_DEVICE void for_each_element(const Span& span, const Visit& visit) const {
    const SmallStrides& strides = tensor_.small_strides;
    const unsigned wraps = params_.first_axis_wraps << span.run;
    unsigned offset = span.offset;
    KERNELS_UNROLL
    for (int j = 0; j < width; ++j) {
      if (j > 0) offset += strides.position + ((wraps >> j & 1) != 0 ? strides.first_wrap : 0);
      visit(j, at(offset));
    }
  }

  const Params& params_;
  const TensorRef& tensor_;
  const Iterator& iter_;
  StridedPointer pointer_;
};

}  // namespace kernels::detail::batchnorm
