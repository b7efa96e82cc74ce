// Binds a call's arguments to a quantization's schedule, and launches it.
#include "src/core/plan.hpp"

#include "src/quantize/fields.hpp"
#include "src/quantize/schedule.hpp"

#include <array>
#include <cstdint>
#include <variant>

namespace kernels::detail {
namespace quantize {
namespace {

bool starts_on(const void* pointer, int bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % static_cast<std::uintptr_t>(bytes) == 0;
}

/// A call in either direction. Its kernels write only through the pointers that were not const.
struct Call {
  struct Coded {
    const void* codes = nullptr;
    const void* scales = nullptr;
  };

  Direction direction;
  const void* values;
  std::array<Coded, TileArgs::max_tensors> outputs;
  const void* tensor_scale;
  Stream stream;

  void enqueue(const Schedule& schedule) const {
    for (const Pass& pass : schedule.passes) {
      std::visit(
          [&](auto args) {
            args.high_precision.data = const_cast<void*>(values);
            args.high_precision.aligned = args.high_precision.aligned && starts_on(values, 16);
            run(args, pass.output);
          },
          pass.args);
    }
  }

 private:
  void bind(QuantizedTensor& quantized, int output) const {
    const Coded& coded = outputs.at(output);
    quantized.codes = static_cast<std::uint8_t*>(const_cast<void*>(coded.codes));
    quantized.scales = const_cast<void*>(coded.scales);
    quantized.scaling.tensor_scale = static_cast<const float*>(tensor_scale);
    quantized.aligned =
        quantized.aligned && starts_on(coded.codes, code_word_bytes(bits_of(quantized.element)));
  }

  void run(TensorScaleArgs& args, int /*output*/) const {
    args.tensor_scale = static_cast<float*>(const_cast<void*>(tensor_scale));
    launch(args, stream);
  }
  void run(ScaleArgs& args, int output) const {
    bind(args.quantized, output);
    launch(args, stream);
  }
  void run(TileArgs& args, int output) const {
    for (int n = 0; n < args.count; ++n) bind(args.tensors[n], output + n);
    launch(direction, args, stream);
  }
  template <class Args>
  void run(Args& args, int output) const {
    bind(args.quantized, output);
    launch(direction, args, stream);
  }
};

const char* access_of(bool aligned) { return aligned ? "" : "element by element; "; }

std::string words_for(const TensorScaleArgs& args) {
  return text("tensor scale (", access_of(args.high_precision.aligned), "grid ", args.grid_size,
              ")");
}
std::string words_for(const RowArgs& args) {
  return text("row tiles (", access_of(args.high_precision.aligned && args.quantized.aligned),
              "threads per tile: ", 1 << args.tiling.threads_log2, "; grid ", args.grid_size, ")");
}
std::string words_for(const TileArgs& args) {
  const bool aligned = args.high_precision.aligned && args.tensors[0].aligned &&
                       args.tensors[args.count - 1].aligned;
  return text("square tiles (", access_of(aligned), "outputs: ", args.count, "; grid ",
              args.grid_size, ")");
}
std::string words_for(const ScaleArgs& args) {
  return text("general scales (", access_of(false), "threads per scale: ", 1 << args.threads_log2,
              "; grid ", args.grid_size, ")");
}
std::string words_for(const ElementArgs& args) {
  return text("general elements (", access_of(false), "grid ", args.grid_size, ")");
}

}  // namespace

template <class Descriptor>
struct BlockScalePlanner {
  using Schedule = quantize::Schedule;

  static Schedule schedule(const Descriptor& descriptor, const platform::DeviceFacts& device,
                           const PlanOptions& /*options*/) {
    return quantize::schedule(descriptor, device);
  }

  static std::string describe(const Schedule& schedule) {
    std::string words;
    for (const Pass& pass : schedule.passes) {
      if (!words.empty()) words += ", then ";
      words += std::visit([](const auto& args) { return words_for(args); }, pass.args);
    }
    return words.empty() ? "no launch" : words;
  }
};

}  // namespace quantize

template <>
struct Planner<QuantizeDescriptor> : quantize::BlockScalePlanner<QuantizeDescriptor> {
  static void enqueue(const QuantizeDescriptor& descriptor, const Schedule& schedule,
                      const QuantizeArguments& arguments, void* /*workspace*/, Stream stream) {
    const QuantizeArguments& a = arguments;
    quantize::Call{
        .direction = quantize::Direction::encode,
        .values = a.x,
        .outputs = {{{a.y, a.scale}, {a.column_y, a.column_scale}}},
        .tensor_scale = descriptor.computed_tensor_scale ? a.computed_tensor_scale : a.tensor_scale,
        .stream = stream}
        .enqueue(schedule);
  }
};

template <>
struct Planner<DequantizeDescriptor> : quantize::BlockScalePlanner<DequantizeDescriptor> {
  static void enqueue(const DequantizeDescriptor& /*descriptor*/, const Schedule& schedule,
                      const DequantizeArguments& arguments, void* /*workspace*/, Stream stream) {
    quantize::Call{.direction = quantize::Direction::decode,
                   .values = arguments.y,
                   .outputs = {{{arguments.x, arguments.scale}}},
                   .tensor_scale = arguments.tensor_scale,
                   .stream = stream}
        .enqueue(schedule);
  }
};

}  // namespace kernels::detail

namespace kernels {

KERNELS_EXPORT_PLAN(QuantizeDescriptor);
KERNELS_EXPORT_PLAN(DequantizeDescriptor);

}  // namespace kernels
