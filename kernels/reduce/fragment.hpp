// A fragment is the packs that a thread loads before it uses any (CUB's items per thread). A
// traversal hands fragments to the kernel, which sees `size` elements for each of the thread's
// `outputs`, and need not know how they lie in memory.
#pragma once

#include "kernels/common/pack.hpp"

#include <cstdint>

namespace kernels::detail::reduce {

enum class Packing : std::uint8_t {
  along_reduced,    ///< A pack holds elements of one output.
  across_outputs,   ///< A pack holds one element of each output.
  across_gathered,  ///< The same, in a short, strided or misaligned pack.
};

template <class T, int Packs, int Width, Packing packing>
struct Fragment {
  static constexpr bool along = packing == Packing::along_reduced;
  static constexpr int width = Width;
  static constexpr int outputs = along ? 1 : Width;
  /// The elements of one output in a pack, and in the whole fragment.
  static constexpr int per_pack = along ? Width : 1;
  static constexpr int size = Packs * per_pack;

  /// A fragment at the end of the reduced axes has absent packs.
  bool present[Packs];
  int64_t offset[Packs];
  /// The position of each pack's first element within the reduced axes.
  int64_t first_index[Packs];
  /// The stride between a pack's elements: that of their indices in `along_reduced`, and otherwise
  /// that of their offsets.
  int64_t stride;
  /// The elements in a gathered pack.
  int count;

  struct Data {
    Pack<T, Width> packs[Packs];

    KERNELS_DEVICE T element(int output, int i) const {
      return along ? packs[i / Width][i % Width] : packs[i][output];
    }

    /// A copy whose elements the compiler converts afresh, rather than keep them in registers.
    KERNELS_DEVICE Data recomputed() const {
      Data copy = *this;
      KERNELS_UNROLL
      for (Pack<T, Width>& pack : copy.packs) {
        KERNELS_UNROLL
        for (uint32_t& word : pack.words) word = platform::recomputed(static_cast<int>(word));
      }
      return copy;
    }
  };

  KERNELS_DEVICE bool has(int i) const { return present[i / per_pack]; }

  /// The position of element `i` within the reduced axes, or -1 if it is absent.
  KERNELS_DEVICE int64_t index(int i) const {
    if constexpr (along) {
      return (has(i) ? first_index[i / Width] : -1) + i % Width * (has(i) ? stride : 0);
    } else {
      return has(i) ? first_index[i] : -1;
    }
  }

  /// Absent elements read as `padding`. Unless the packs are opaque before and after their loads,
  /// AMD's compiler puts copies and first uses between the loads, which then wait in turn.
  template <CacheHint hint>
  KERNELS_DEVICE Data load(const T* tensor, T padding = T{}) const {
    Data data;
    KERNELS_UNROLL
    for (int p = 0; p < Packs; ++p) {
      data.packs[p] = Pack<T, Width>::filled(padding);
      if constexpr (Packs > 1) data.packs[p] = platform::opaque(data.packs[p]);
      if (!present[p]) continue;
      if constexpr (packing == Packing::across_gathered) {
        data.packs[p] = Pack<T, Width>::gather(tensor + offset[p], stride, count, padding);
      } else {
        data.packs[p] = Pack<T, Width>::template load<hint>(tensor + offset[p]);
      }
    }
    if constexpr (Packs > 1) {
      KERNELS_UNROLL
      for (int p = 0; p < Packs; ++p) data.packs[p] = platform::opaque(data.packs[p]);
    }
    return data;
  }
};

}  // namespace kernels::detail::reduce
