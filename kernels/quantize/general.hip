// The general path: scale blocks of any shape and tensors of any strides, element by element.
//
// One kernel finds the scales, with one group of threads or several for each scale block. In
// another, each thread converts 8 elements along the codes' rows, and looks up each scale as it
// enters its scale block. So quantization reads its input twice here.
#include "kernels/common/block_reduce.hpp"
#include "kernels/formats/scales.hpp"
#include "kernels/formats/vec8.hpp"
#include "kernels/quantize/launch.hpp"
#include "kernels/quantize/runs.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

template <class T>
__global__ void __launch_bounds__(block_threads)
    find_scales(KERNELS_PARAMETER ScaleArgs args, platform::Grid grid) {
  const QuantizedTensor& quantized = args.quantized;
  if (grid.block() >= args.grid_size)
    return write_padding(quantized, grid.block() - args.grid_size);
  const int threads = 1 << args.threads_log2;
  const int thread = thread_index() & (threads - 1);
  const auto [group, scale_block] = args.scales.divide(
      (int64_t{grid.block()} * block_threads + thread_index()) >> args.threads_log2);
  const auto [along, across] = args.groups_across.divide(group);
  const bool exists = along < args.groups_along;
  const int64_t stride = quantized.geometry.dims[args.run].value_stride;
  const auto* values = static_cast<const T*>(args.high_precision.data);
  platform::grid_dependency_wait();
  platform::launch_dependents();

  uint32_t amax = 0;
  Offsets offsets;
  for (int64_t r = across; r < args.runs && exists; r += args.groups_across.divisor()) {
    const Run run = run_of(args, scale_block, r);
    offsets = run.offsets;
    KERNELS_UNROLL_BY(4)
    for (int64_t i = along * threads + thread; i < run.length; i += args.groups_along * threads) {
      const float value = widen<float>(values[offsets.value + i * stride]);
      amax = std::max(amax, bits_in(value) & ~float_sign);
    }
  }
  amax = block_reduce(amax, threads, [](uint32_t a, uint32_t b) { return std::max(a, b); });
  if (thread != 0 || !exists) return;
  const Scales<AnyElement> scales(quantized, offsets);
  scales.record(offsets.scale, amax, scales.of_amax(amax));
}

/// A thread's 8 elements, which may have any stride and cross scale blocks.
class StridedVec {
 public:
  KERNELS_DEVICE StridedVec(const ElementArgs& args, int block)
      : along(args.quantized.geometry.dims[args.quantized.pack_dim]) {
    const Geometry& geometry = args.quantized.geometry;
    const int64_t position = int64_t{block} * block_threads + thread_index();
    if (position >= args.vecs) return;
    geometry.split(position, 0, [&](int d, int64_t part) {
      if (d == args.quantized.pack_dim) {
        first_ = part * vec_size;
      } else {
        geometry.dims[d].advance(offsets, part);
      }
    });
    offsets.value += first_ * along.value_stride;
    offsets.code += first_ * along.code_stride;
    count = at_most(along.extent - first_, vec_size);
  }

  /// Calls `visit(i, number)` for each element, where `number` is `number_of(offset)` for the
  /// offset of the element's scale.
  template <class NumberOf, class Visit>
  KERNELS_DEVICE void for_each(const NumberOf& number_of, const Visit& visit) const {
    const Division<int64_t> start = along.scale_block.divide(first_);
    int i = 0;
    int64_t end = -start.remainder;
    for (int64_t scale_block = start.quotient; i < count; ++scale_block) {
      const float number = number_of(offsets.scale + along.scale(scale_block));
      end += along.scale_block.divisor();
      for (const int stop = at_most(end, count); i < stop; ++i) visit(i, number);
    }
  }

  const Dim& along;
  /// `offsets.scale` leaves out the pack dim. for_each() adds that for each scale block.
  Offsets offsets;
  int count = 0;

 private:
  int64_t first_ = 0;
};

template <class Element>
__global__ void __launch_bounds__(block_threads)
    quantize_general(KERNELS_PARAMETER ElementArgs args, platform::Grid grid) {
  using Coded = Codes<Element>;
  const StridedVec vec(args, grid.block());
  platform::grid_dependency_wait();
  const Scales<Element> scales(args.quantized, vec.offsets);

  uint64_t codes = 0;
  with_float_type(args.high_precision.type, [&]<class T>(T) {
    const T* values = static_cast<const T*>(args.high_precision.data) + vec.offsets.value;
    vec.for_each([&](int64_t offset) { return scales.factor(scales.known(offset, true)); },
                 [&](int i, float factor) {
                   const float value = widen<float>(values[i * vec.along.value_stride]);
                   const uint32_t code =
                       factor != factor || !is_finite(value)
                           ? Element::invalid_code
                           : Element::encode(platform::product(value, factor), scales.max_value());
                   codes |= uint64_t{code} << i * Element::bits;
                 });
  });
  Coded::scatter(Coded::at(args.quantized, vec.offsets.code), codes, vec.along.code_stride,
                 Coded::bytes_for(vec.count));
}

template <class Element>
__global__ void __launch_bounds__(block_threads)
    dequantize_general(KERNELS_PARAMETER ElementArgs args, platform::Grid grid) {
  using Coded = Codes<Element>;
  const StridedVec vec(args, grid.block());
  platform::grid_dependency_wait();
  const Scales<Element> scales(args.quantized, vec.offsets);

  const uint64_t codes = Coded::gather(Coded::at(args.quantized, vec.offsets.code),
                                       vec.along.code_stride, Coded::bytes_for(vec.count));
  with_float_type(args.high_precision.type, [&]<class T>(T) {
    T* values = static_cast<T*>(args.high_precision.data) + vec.offsets.value;
    vec.for_each([&](int64_t offset) { return scales.value(scales.load(offset)); },
                 [&](int i, float scale) {
                   values[i * vec.along.value_stride] =
                       narrow<T>(scales.template decode<T>(Coded::code(codes, i), scale));
                 });
  });
}

}  // namespace

void launch(const ScaleArgs& args, void* stream) {
  with_float_type(args.high_precision.type, [&]<class T>(T) {
    platform::launch(
        find_scales<T>,
        {.blocks = args.grid_size + padding_grid_size(args.quantized), .stream = stream}, args);
  });
}

void launch(Direction direction, const ElementArgs& args, void* stream) {
  with_element_type(args.quantized.element, [&]<class Element>(Element) {
    platform::launch(
        direction == Direction::encode ? quantize_general<Element> : dequantize_general<Element>,
        {.blocks = args.grid_size, .stream = stream}, args);
  });
}

}  // namespace kernels::detail::quantize
