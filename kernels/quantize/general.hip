// Blocks of any shape, and tensors of any strides, an element at a time.
//
// One kernel finds the scales. Another converts pieces along the codes' rows, and looks each scale
// up as it comes to its block. So quantization reads its input twice here.
#include "kernels/common/block_reduce.hpp"
#include "kernels/quantize/piece.hpp"
#include "kernels/quantize/scales.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

/// The first element of one of a block's runs. Beyond the tensor's edge, its length is 0.
struct Run {
  Offsets offsets;
  int64_t length = 0;
};

KERNELS_DEVICE Run run_of(const ScaleArgs& args, int64_t block, int64_t run) {
  const Geometry& geometry = args.narrow.geometry;
  Run found;
  bool inside = true;
  geometry.split(block, 0, [&](int d, int64_t part) {
    const Dim& dim = geometry.dims[d];
    int64_t index = part * dim.block.divisor();
    if (d == args.run) {
      found.length = std::min(dim.block.divisor(), dim.extent - index);
    } else {
      const Division<int64_t> division = dim.block.divide(run);
      index += division.remainder;
      run = division.quotient;
      inside = inside && index < dim.extent;
    }
    dim.advance(found.offsets, index);
  });
  if (!inside) found.length = 0;
  return found;
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    find_scales(KERNELS_PARAMETER ScaleArgs args, platform::Grid grid) {
  const Narrow& narrow = args.narrow;
  if (grid.block() >= args.blocks) return write_padding(narrow, grid.block() - args.blocks);
  const int lanes = 1 << args.lanes_log2;
  const int lane = thread_index() & (lanes - 1);
  const int64_t block = (int64_t{grid.block()} * block_threads + thread_index()) >> args.lanes_log2;
  const int64_t stride = narrow.geometry.dims[args.run].value_stride;
  const auto* values = static_cast<const T*>(args.wide.data);
  platform::grid_dependency_wait();
  platform::launch_dependents();

  uint32_t peak = 0;
  int64_t scale_offset = 0;
  for (int64_t r = 0; r < args.runs && block < args.scales; ++r) {
    const Run run = run_of(args, block, r);
    scale_offset = run.offsets.scale;
    for (int64_t i = lane; i < run.length; i += lanes) {
      const float value = widen<float>(values[run.offsets.value + i * stride]);
      peak = std::max(peak, bits_in(value) & ~float_sign);
    }
  }
  peak = block_reduce(peak, lanes, [](uint32_t a, uint32_t b) { return std::max(a, b); });
  if (lane != 0 || block >= args.scales) return;
  with_element_type(narrow.element, [&]<class Element>(Element) {
    store_scale(narrow, scale_offset, Scales<Element>(narrow).of_peak(peak));
  });
}

/// A thread's piece.
class LoosePiece {
 public:
  KERNELS_DEVICE LoosePiece(const PieceArgs& args, int block)
      : along(args.narrow.geometry.dims[args.narrow.packed]) {
    const Geometry& geometry = args.narrow.geometry;
    const int64_t position = int64_t{block} * block_threads + thread_index();
    if (position >= args.pieces) return;
    geometry.split(position, 0, [&](int d, int64_t part) {
      if (d == args.narrow.packed) {
        first_ = part * piece_elements;
      } else {
        geometry.dims[d].advance(offsets, part);
      }
    });
    offsets.value += first_ * along.value_stride;
    offsets.code += first_ * along.code_stride;
    count = at_most(along.extent - first_, piece_elements);
  }

  /// Calls `visit(i, number)` for each element, with `number_of(offset)` of its block's scale.
  template <class NumberOf, class Visit>
  KERNELS_DEVICE void for_each(const NumberOf& number_of, const Visit& visit) const {
    const Division<int64_t> start = along.block.divide(first_);
    int i = 0;
    int64_t end = -start.remainder;
    for (int64_t block = start.quotient; i < count; ++block) {
      const float number = number_of(offsets.scale + along.scale(block));
      end += along.block.divisor();
      for (const int stop = at_most(end, count); i < stop; ++i) visit(i, number);
    }
  }

  const Dim& along;
  /// The scale's lacks the part along the piece.
  Offsets offsets;
  int count = 0;

 private:
  int64_t first_ = 0;
};

template <class Element>
__global__ void __launch_bounds__(block_threads)
    quantize_pieces(KERNELS_PARAMETER PieceArgs args, platform::Grid grid) {
  using Coded = Codes<Element>;
  const LoosePiece piece(args, grid.block());
  platform::grid_dependency_wait();
  const Scales<Element> scales(args.narrow);

  uint64_t codes = 0;
  with_float_type(args.wide.type, [&]<class T>(T) {
    const T* values = static_cast<const T*>(args.wide.data) + piece.offsets.value;
    piece.for_each([&](int64_t offset) { return scales.factor(scales.load(offset)); },
                   [&](int i, float factor) {
                     const float value = widen<float>(values[i * piece.along.value_stride]);
                     const uint32_t code = factor != factor
                                               ? Element::invalid_code
                                               : Element::encode(platform::product(value, factor));
                     codes |= uint64_t{code} << i * Element::bits;
                   });
  });
  Coded::scatter(Coded::at(args.narrow, piece.offsets.code), codes, piece.along.code_stride,
                 Coded::bytes_for(piece.count));
}

template <class Element>
__global__ void __launch_bounds__(block_threads)
    dequantize_pieces(KERNELS_PARAMETER PieceArgs args, platform::Grid grid) {
  using Coded = Codes<Element>;
  const LoosePiece piece(args, grid.block());
  platform::grid_dependency_wait();
  const Scales<Element> scales(args.narrow);

  const uint64_t codes = Coded::gather(Coded::at(args.narrow, piece.offsets.code),
                                       piece.along.code_stride, Coded::bytes_for(piece.count));
  with_float_type(args.wide.type, [&]<class T>(T) {
    T* values = static_cast<T*>(args.wide.data) + piece.offsets.value;
    piece.for_each([&](int64_t offset) { return scales.value(scales.load(offset)); },
                   [&](int i, float scale) {
                     values[i * piece.along.value_stride] =
                         narrow<T>(scales.template decode<T>(Coded::code(codes, i), scale));
                   });
  });
}

}  // namespace

void launch(const ScaleArgs& args, void* stream) {
  with_float_type(args.wide.type, [&]<class T>(T) {
    platform::launch(find_scales<T>,
                     {.blocks = args.blocks + padding_blocks(args.narrow), .stream = stream}, args);
  });
}

void launch(Direction direction, const PieceArgs& args, void* stream) {
  with_element_type(args.narrow.element, [&]<class Element>(Element) {
    platform::launch(
        direction == Direction::encode ? quantize_pieces<Element> : dequantize_pieces<Element>,
        {.blocks = args.blocks, .stream = stream}, args);
  });
}

}  // namespace kernels::detail::quantize
