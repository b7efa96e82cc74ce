// Every public function, for every kind of descriptor.
#include <hip/hip_runtime.h>
#include <kernels/kernels.hpp>

#include "expect.hpp"

#include <algorithm>
#include <cstring>
#include <iostream>
#include <memory>
#include <sstream>

namespace {

using namespace kernels;
using Floats = std::vector<float>;
constexpr DataType f32 = DataType::f32;

template <class T>
bool prints(const T& value, const std::string& word) {
  std::ostringstream text;
  text << value;
  return text.str() == to_string(value) && text.str().find(word) != std::string::npos;
}

/// Numbered rooms for tensors, on the host and on the device alike.
class Memory {
 public:
  Memory() {
    void* pointer = nullptr;
    EXPECT(hipMalloc(&pointer, host_.size()) == hipSuccess);
    device_.reset(static_cast<char*>(pointer));
  }

  template <class T>
  void put(std::size_t buffer, const std::vector<T>& values) {
    std::memcpy(&host_[buffer * buffer_bytes], values.data(), values.size() * sizeof(T));
  }

  template <class T>
  bool holds(std::size_t buffer, const std::vector<T>& expected) const {
    std::vector<T> values(expected.size());
    std::memcpy(values.data(), &host_[buffer * buffer_bytes], values.size() * sizeof(T));
    return values == expected;
  }

  /// Runs the kernels and the reference, and expects `values` of both in the buffer `result`.
  /// `arguments(at)` points to the rooms `at(number)`.
  template <class Descriptor, class Arguments, class T>
  void run(const Descriptor& d, const Arguments& arguments, std::size_t result,
           const std::vector<T>& values) {
    EXPECT(validate(d).ok() && d == Descriptor(d) && d != Descriptor{} && prints(d, "f"));
    const Plan<Descriptor> plan = make_plan(d, PlanOptions{buffer_bytes}).value();
    EXPECT(plan.descriptor() == infer(d).value() && !plan.describe().empty());

    const std::vector<char> before = host_;
    char* device = device_.get();
    EXPECT(hipMemcpy(device, host_.data(), host_.size(), hipMemcpyHostToDevice) == hipSuccess);
    EXPECT(plan.execute(
        arguments([&](int buffer) -> void* { return device + buffer * buffer_bytes; }),
        Workspace{device + (buffers - 1) * buffer_bytes, plan.workspace_bytes()}, Stream{}));
    EXPECT(hipMemcpy(host_.data(), device, host_.size(), hipMemcpyDeviceToHost) == hipSuccess);
    EXPECT(holds(result, values));

    host_ = before;
    EXPECT(reference::run(
        d, arguments([&](int buffer) -> void* { return &host_[buffer * buffer_bytes]; })));
    EXPECT(holds(result, values));
  }

 private:
  static constexpr std::size_t buffers = 16;
  static constexpr std::size_t buffer_bytes = 1024;
  struct Free {
    void operator()(char* pointer) const { static_cast<void>(hipFree(pointer)); }
  };
  std::vector<char> host_ = std::vector<char>(buffers * buffer_bytes);
  std::unique_ptr<char, Free> device_;
};

void use_statuses() {
  const Status refusal = validate(ReductionDescriptor{});
  EXPECT(Status().ok() && !refusal && refusal.code() == StatusCode::attribute_not_set);
  EXPECT(prints(refusal, refusal.message()) && check_device().ok());
  const Result<Layout> parsed = parse<Layout>("packed");
  EXPECT(parsed.ok() && parsed && parsed.status().ok() && *parsed == parsed.value());
  EXPECT(Result<std::string>("four")->size() == 4 && !Result<int>(refusal).status().ok());
  try {
    Status(StatusCode::not_supported, "why").throw_if_error();
    EXPECT(false);
  } catch (const Error& error) {
    EXPECT(error.status().code() == StatusCode::not_supported &&
           error.what() == std::string("why"));
  }
}

void use_tensors() {
  TensorDescriptor x;
  x.set_data_type(f32).set_dim({2, 3, 4}).set_stride({12, 1, 3});
  EXPECT(x == TensorDescriptor(f32, {2, 3, 4}, Layout::channels_last));
  EXPECT(x != TensorDescriptor(f32, {2, 3, 4}) &&
         x == TensorDescriptor(f32, x.dims(), x.strides()));
  EXPECT(x.rank() == 3 && x.element_count() == 24 && x.size_bytes() == 96);
  EXPECT(x.set_uid(7).set_name("input").uid() == 7 && x.name() == "input" && prints(x, "input"));
  EXPECT(bits_of(TensorDescriptor(DataType::e2m1).data_type()) == 4);

  SeqTensorDescriptor s(f32, {2, 3, 4}, {1, 0, 2}, SeqMemory::packed);
  s.set_lengths({3, 1}).set_uid(7).set_name("steps");
  EXPECT(s.data_type() == f32 && s.lens() == x.dims() && s.layout()[0] == 1 && s.lengths()[1] == 1);
  EXPECT(s.memory() == SeqMemory::packed && s.uid() == 7 && s.name() == "steps" &&
         prints(s, "steps"));
  EXPECT(s.sequence_count() == 2 && s.max_length() == 3 && s.total_length() == 4 &&
         s.size_bytes() == 64);
  EXPECT(s.device_table().value() == std::vector<std::int32_t>{0, 2, 3, 4});
  EXPECT(s == SeqTensorDescriptor(s) && s != SeqTensorDescriptor());

  EXPECT(Activation{} == Activation{} && Activation{} != Activation{ActivationMode::relu});
  EXPECT(BlockShape{} == BlockShape{} && BlockShape{} != BlockShape{64});
  EXPECT(prints(Activation{ActivationMode::relu}, "relu") && prints(BlockShape{64}, "64"));
}

void use_reductions() {
  Memory memory;
  memory.put(0, Floats{1, 2, 3, 4});
  memory.put(1, std::vector<std::int32_t>{2, 1});
  ReductionDescriptor sum{ReduceMode::add, {f32, {2, 2}}, {}, {1}};
  memory.run(sum, [](auto at) { return ReductionArguments{at(0), at(2)}; }, 2, Floats{3, 7});

  const SeqReductionDescriptor mean{ReduceMode::avg,
                                    SeqTensorDescriptor(f32, {2, 2, 1}).set_lengths({2, 1})};
  memory.run(
      mean,
      [](auto at) {
        return SeqReductionArguments{at(0), static_cast<std::int32_t*>(at(1)), at(2)};
      },
      2, Floats{1.5, 3});

  sum.x.set_uid(10);
  sum.y.set_uid(20);
  const Operation doubled(sum, Scalars{2});
  EXPECT(doubled.kind() == "reduction" && doubled.scalars().alpha == 2 && prints(doubled, "add"));
  EXPECT(*doubled.as<ReductionDescriptor>() == sum && doubled.as<QuantizeDescriptor>() == nullptr);
  EXPECT(doubled.tensors().at(1).field == "y" && doubled == Operation(doubled) && doubled != sum);
  const Document document = from_json(to_json(Document{{doubled}}).value()).value();
  memory.run(
      document, [](auto at) { return Document::Arguments{{10, at(0)}, {20, at(2)}}; }, 2,
      Floats{6, 14});
}

void use_batchnorms() {
  enum Buffer : std::uint8_t { x, dy, mean, inv_std, part, out, other_out };
  const TensorDescriptor data(f32, {4, 1});
  const TensorDescriptor statistic(f32, {1});
  constexpr BatchnormMode spatial = BatchnormMode::spatial;
  Memory memory;
  memory.put(x, Floats{1, 5, 1, 5});
  memory.put(dy, Floats{8, 0, 0, 0});

  BatchnormTrainingDescriptor training{spatial, data};
  training.epsilon = 0;
  memory.run(
      training, [](auto at) { return BatchnormTrainingArguments{at(x), at(out)}; }, out,
      Floats{-1, 1, -1, 1});
  memory.run(
      BatchnormStatisticsDescriptor{spatial, data},
      [](auto at) { return BatchnormStatisticsArguments{at(x), at(part)}; }, part,
      std::vector<double>{4, 3, 16});
  BatchnormMergeDescriptor merge{{DataType::f64, {1, 3, 1}}};
  merge.epsilon = 0;
  memory.run(
      merge, [](auto at) { return BatchnormMergeArguments{at(part), at(mean), at(inv_std)}; },
      inv_std, Floats{0.5});
  memory.run(
      BatchnormInferenceDescriptor{spatial, data, {}, {}, {}, statistic, {}, statistic},
      [](auto at) {
        return BatchnormInferenceArguments{at(x), at(other_out), {}, {}, at(mean), {}, at(inv_std)};
      },
      other_out, Floats{-1, 1, -1, 1});
  memory.run(
      BatchnormGradientSumsDescriptor{spatial, data, data, {}, {}, statistic, statistic},
      [](auto at) {
        return BatchnormGradientSumsArguments{at(x),    at(dy),      {},      {},
                                              at(mean), at(inv_std), at(part)};
      },
      part, std::vector<double>{4, 8, -8});
  memory.run(
      BatchnormBackwardDescriptor{spatial, data, data, {}, {}, {}, statistic, statistic},
      [](auto at) {
        return BatchnormBackwardArguments{at(x), at(dy), at(out), {}, {}, at(mean), at(inv_std)};
      },
      out, Floats{2, 0, -2, 0});
}

void use_quantization() {
  Memory memory;
  memory.put(0, Floats{12, -2, 1});
  const QuantizeDescriptor d = *infer(QuantizeDescriptor{BlockFormat::mxfp4, {f32, {1, 3}}});
  memory.run(
      d, [](auto at) { return QuantizeArguments{at(0), at(1), at(2)}; }, 1,
      std::vector<std::uint8_t>{0xA7, 0x01});
  memory.run(
      DequantizeDescriptor{d.format, d.y, d.scale},
      [](auto at) { return DequantizeArguments{at(1), at(2), at(3)}; }, 3, Floats{12, -2, 1});
}

}  // namespace

int main() try {
  use_every_type();
  use_statuses();
  use_tensors();
  use_reductions();
  use_batchnorms();
  use_quantization();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
