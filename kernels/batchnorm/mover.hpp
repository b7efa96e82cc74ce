// Moves a lane's packs between the tensors and its registers: whole where it can, else by elements.
#pragma once

#include "kernels/batchnorm/share.hpp"

namespace kernels::detail::batchnorm {

/// A pack, ready for arithmetic.
template <int Width>
struct Values {
  float at[Width];

  KERNELS_DEVICE float& operator[](int j) { return at[j]; }
  KERNELS_DEVICE float operator[](int j) const { return at[j]; }

  KERNELS_DEVICE void operator+=(const Values& other) {
    KERNELS_UNROLL
    for (int j = 0; j < Width; ++j) at[j] += other[j];
  }
};

template <class T, int Width>
KERNELS_DEVICE Values<Width> values_of(Pack<T, Width> pack) {
  Values<Width> values;
  KERNELS_UNROLL
  for (int j = 0; j < Width; ++j) values[j] = widen<float>(pack[j]);
  return values;
}

/// For one tensor.
template <class Share>
class Mover {
 public:
  using T = typename Share::Element;
  using Packed = Pack<T, Share::width>;
  static constexpr bool by_packs = Share::grade != Grade::strided;

  KERNELS_DEVICE Mover(const Job& job, const Data& tensor, const Share& share)
      : extents_(job.element_extents),
        tensor_(tensor),
        share_(share),
        track_(share.track_in(tensor)) {}

  KERNELS_DEVICE T* address(int step) const { return share_.pack_on(track_, step); }

  /// What does not belong to the slice reads as 0.
  KERNELS_DEVICE Packed gather(int step) const {
    T elements[Share::width] = {};
    for_each_element(step, [&](int j, const T* element) { elements[j] = *element; });
    return Packed::of([&](int j) { return elements[j]; });
  }

  KERNELS_DEVICE void write(int step, const Values<Share::width>& values) const {
    const Packed pack = Packed::rounded([&](int j) { return values[j]; });
    if (by_packs && share_.is_whole(step)) [[likely]] {
      pack.template store<CacheHint::streaming>(address(step));
    } else {
      for_each_element(step, [&](int j, T* element) { *element = pack[j]; });
    }
  }

 private:
  /// Calls `visit(j, address)` for the pack's elements that belong to the slice.
  template <class Visit>
  KERNELS_DEVICE void for_each_element(int step, const Visit& visit) const {
    const Mask mask = share_.mask(platform::opaque(step));
    if constexpr (by_packs) {
      T* start = address(step);
      KERNELS_UNROLL
      for (int j = 0; j < Share::width; ++j) {
        if (platform::opaque(mask).has(j)) visit(j, start + j);
      }
    } else {
      const auto [row, column] = share_.place(step);
      const int64_t start =
          row * (tensor_.pitched ? tensor_.pitch : share_.slices().row_length) + column;
      KERNELS_UNROLL
      for (int j = 0; j < Share::width; ++j) {
        if (!platform::opaque(mask).has(j)) continue;
        const int64_t offset =
            tensor_.pitched ? start + j : extents_.offset(start + j, tensor_.strides);
        visit(j, static_cast<T*>(tensor_.base) + offset);
      }
    }
  }

  const Extents& extents_;
  const Data& tensor_;
  const Share& share_;
  Track track_;
};

}  // namespace kernels::detail::batchnorm
