// Predicated loads and stores of a thread's packs: one vector access where a pack is whole, and
// otherwise one access for each element.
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
  static constexpr bool by_packs = Iterator::specialization != Specialization::generic_strided;

  KERNELS_DEVICE PredicatedAccessor(const Params& params, const TensorRef& tensor,
                                    const Iterator& iter)
      : extents_(params.element_extents),
        tensor_(tensor),
        iter_(iter),
        pointer_(iter.pointer_into(tensor)) {}

  KERNELS_DEVICE T* address(int step) const { return iter_.pack_address(pointer_, step); }

  /// Loads a pack element by element. Those outside the tile read as 0.
  KERNELS_DEVICE PackType gather(int step) const {
    T elements[Iterator::width] = {};
    for_each_element(step, [&](int j, const T* element) { elements[j] = *element; });
    return PackType::of([&](int j) { return elements[j]; });
  }

  KERNELS_DEVICE void write(int step, const FloatPack<Iterator::width>& values) const {
    const PackType pack = PackType::rounded([&](int j) { return values[j]; });
    if (by_packs && iter_.is_whole(step)) [[likely]] {
      pack.template store<CacheHint::streaming>(address(step));
    } else {
      for_each_element(step, [&](int j, T* element) { *element = pack[j]; });
    }
  }

 private:
  /// Calls `visit(j, address)` for each of the pack's elements that belongs to the tile.
  template <class Visit>
  KERNELS_DEVICE void for_each_element(int step, const Visit& visit) const {
    const Mask mask = iter_.mask(platform::opaque(step));
    if constexpr (by_packs) {
      T* start = address(step);
      KERNELS_UNROLL
      for (int j = 0; j < Iterator::width; ++j) {
        if (platform::opaque(mask).has(j)) visit(j, start + j);
      }
    } else {
      const auto [row, column] = iter_.coordinate(step);
      const int64_t start =
          row * (tensor_.pitched ? tensor_.pitch : iter_.tiling().row_length) + column;
      KERNELS_UNROLL
      for (int j = 0; j < Iterator::width; ++j) {
        if (!platform::opaque(mask).has(j)) continue;
        const int64_t offset =
            tensor_.pitched ? start + j : extents_.offset(start + j, tensor_.strides);
        visit(j, static_cast<T*>(tensor_.base) + offset);
      }
    }
  }

  const Extents& extents_;
  const TensorRef& tensor_;
  const Iterator& iter_;
  StridedPointer pointer_;
};

}  // namespace kernels::detail::batchnorm
