#include "tools/harness/tensor.hpp"

#include <kernels/batchnorm_parts.hpp>
#include <kernels/reference.hpp>

#include "src/reference/values.hpp"

#include <cmath>
#include <stdexcept>
#include <utility>

namespace kernels::tools {

Tensor::Tensor(TensorDescriptor shape)
    : descriptor(std::move(shape)), bytes(descriptor.size_bytes(), poison) {}

Tensor::Tensor(TensorDescriptor shape, const std::vector<double>& values)
    : Tensor(std::move(shape)) {
  if (std::ssize(values) != descriptor.element_count()) {
    throw std::logic_error("a tensor needs one value for each element");
  }
  elements().for_all(
      [&](int64_t position, const auto& offsets) { set(offsets[0], values[position]); });
}

double Tensor::at(int64_t offset) const {
  return reference::load(descriptor.data_type(), bytes.data(), offset);
}

void Tensor::set(int64_t offset, double value) {
  reference::store(descriptor.data_type(), bytes.data(), offset, value);
}

std::vector<double> Tensor::values() const {
  std::vector<double> values(static_cast<std::size_t>(descriptor.element_count()));
  elements().for_all(
      [&](int64_t position, const auto& offsets) { values[position] = at(offsets[0]); });
  return values;
}

Tensor Tensor::converted(const TensorDescriptor& shape) const {
  if (shape == descriptor) return *this;
  reference::Space<2> both;
  for (int d = 0; d < shape.rank(); ++d) {
    both.add(shape.dims()[d], {descriptor.strides()[d], shape.strides()[d]});
  }
  Tensor result(shape);
  both.for_all(
      [&](int64_t /*position*/, const auto& offsets) { result.set(offsets[1], at(offsets[0])); });
  return result;
}

reference::Space<1> Tensor::elements() const {
  reference::Space<1> space;
  for (int d = 0; d < descriptor.rank(); ++d) {
    space.add(descriptor.dims()[d], {descriptor.strides()[d]});
  }
  return space;
}

bool all_below(double limit, DataType type, const Bytes& bytes) {
  const int64_t count = std::ssize(bytes) * 8 / bits_of(type);
  for (int64_t i = 0; i < count; ++i) {
    if (!(std::fabs(reference::load(type, bytes.data(), i)) < limit)) return false;
  }
  return true;
}

Tensors batch_statistics(const Tensor& x, double epsilon, BatchnormMode mode) {
  const auto d = infer(BatchnormStatisticsDescriptor{.mode = mode, .x = x.descriptor}).value();
  const int64_t channels = d.statistics.dims()[1];
  Tensor part(TensorDescriptor(DataType::f64, {1, 3, channels}));
  reference::run(d, {.x = x.bytes.data(), .statistics = part.bytes.data()}).throw_if_error();

  Tensor mean(TensorDescriptor(DataType::f32, {channels}));
  Tensor inv_std(mean.descriptor);
  reference::run(BatchnormMergeDescriptor{.parts = part.descriptor, .epsilon = epsilon},
                 {.parts = part.bytes.data(),
                  .saved_mean = mean.bytes.data(),
                  .saved_inv_std = inv_std.bytes.data()})
      .throw_if_error();
  return {{"saved_mean", mean}, {"saved_inv_std", inv_std}};
}

}  // namespace kernels::tools
