// The references' loops over a quantized tensor. Blocks are numbered in row-major order.
#pragma once

#include "src/quantize/blocks.hpp"
#include "src/reference/loops.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <numeric>

namespace kernels::reference {

class BlockLoops {
 public:
  /// The tensors are complete, and there is a block.
  explicit BlockLoops(const detail::BlockScaled& problem)
      : p_(problem),
        blocks_(problem.blocks(problem.values.rank())),
        counts_(blocks_.counts(problem.values.dims())) {}

  int64_t block_count() const { return product_of(counts_); }

  /// A block's offset in a tensor with these strides, one for each dim.
  int64_t block_offset(int64_t block, const Dims& strides) const {
    const Index index = index_in(counts_, block);
    return std::inner_product(strides.begin(), strides.end(), index.begin(), int64_t{0});
  }

  /// Calls `visit(block, scale offset)`, in parallel.
  template <class Visit>
  void for_all_blocks(const Visit& visit) const {
    for_all(counts_, [&](int64_t block) { visit(block, scale_offset(index_in(counts_, block))); });
  }

  /// Calls `visit(value offset)`.
  template <class Visit>
  void for_each_value(int64_t block, const Visit& visit) const {
    const Index index = index_in(counts_, block);
    Space<1> box;
    int64_t corner = 0;
    for (int d = 0; d < p_.values.rank(); ++d) {
      const int64_t first = index[d] * blocks_.extents[d];
      const int64_t extent = std::min(blocks_.extents[d], p_.values.dims()[d] - first);
      corner += first * p_.values.strides()[d];
      if (extent != 1) box.add(extent, {p_.values.strides()[d]});
    }
    box.for_each(0, box.size(),
                 [&](int64_t /*position*/, const auto& at) { visit(corner + at[0]); });
  }

  /// Calls `visit(value offset, code offset, block)`: in order along each row of codes, and in
  /// parallel for the rows.
  template <class Visit>
  void for_all_elements(const Visit& visit) const {
    const int packed = p_.pack_dim();
    Dims rows = p_.values.dims();
    rows[packed] = 1;
    for_all(rows, [&](int64_t row) {
      Index index = index_in(rows, row);
      for (; index[packed] < p_.values.dims()[packed]; ++index[packed]) {
        int64_t block = 0;
        for (int d = 0; d < p_.values.rank(); ++d) {
          block = block * counts_[d] + index[d] / blocks_.extents[d];
        }
        visit(offset_in(p_.values, index), offset_in(p_.codes, index), block);
      }
    });
  }

 private:
  using Index = std::array<int64_t, max_rank>;

  static int64_t product_of(const Dims& dims) {
    return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>());
  }

  static Index index_in(const Dims& dims, int64_t position) {
    Index index{};
    for (std::size_t d = dims.size(); d-- > 0; position /= dims[d]) index[d] = position % dims[d];
    return index;
  }

  static int64_t offset_in(const TensorDescriptor& tensor, const Index& index) {
    return std::inner_product(tensor.strides().begin(), tensor.strides().end(), index.begin(),
                              int64_t{0});
  }

  /// The positions among `dims` share all the elements between them.
  template <class Visit>
  void for_all(const Dims& dims, const Visit& visit) const {
    const int64_t count = product_of(dims);
    in_parallel(count, grain / std::max<int64_t>(p_.values.element_count() / count, 1),
                [&](int64_t begin, int64_t end) {
                  for (int64_t position = begin; position < end; ++position) visit(position);
                });
  }

  int64_t scale_offset(const Index& index) const {
    if (p_.scale_layout == ScaleLayout::linear) return offset_in(p_.scales, index);
    int64_t matrix = 0;
    for (int d = 0; d < p_.values.rank(); ++d) {
      if (d != blocks_.axis && d != blocks_.neighbour) matrix = matrix * counts_[d] + index[d];
    }
    const int64_t rows = p_.scales.dims()[p_.scales.rank() - 2];
    const int64_t columns = p_.scales.dims().back();
    const int64_t r = blocks_.neighbour ? index[*blocks_.neighbour] : 0;
    const int64_t c = index[blocks_.axis];
    const int64_t start = matrix * rows * columns;
    if (p_.scale_layout == ScaleLayout::tile128x4) {
      const int64_t tile = r / 128 * (columns / 4) + c / 4;
      return start + tile * 512 + r % 32 * 16 + r % 128 / 32 * 4 + c % 4;
    }
    const int64_t tile = r / 32 * (columns / 8) + c / 8;
    return start + tile * 256 + c % 4 * 64 + r % 16 * 4 + c % 8 / 4 * 2 + r % 32 / 16;
  }

  const detail::BlockScaled& p_;
  detail::Blocks blocks_;
  Dims counts_;
};

}  // namespace kernels::reference
