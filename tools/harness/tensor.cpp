#include "tools/harness/tensor.hpp"

#include <kernels/batchnorm.hpp>
#include <kernels/reference.hpp>

#include "src/reference/values.hpp"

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

double rounded_to(DataType type, double value) {
  double storage = 0;
  reference::store(type, &storage, 0, value);
  return reference::load(type, &storage, 0);
}

Tensors batch_statistics(const Tensor& x, double epsilon) {
  const TensorDescriptor statistic(DataType::f32, {x.descriptor.dims()[1]});
  const BatchnormTrainingDescriptor d =
      infer(BatchnormTrainingDescriptor{.x = x.descriptor,
                                        .saved_mean = statistic,
                                        .saved_inv_std = statistic,
                                        .epsilon = epsilon})
          .value();
  Tensor y(d.y);
  Tensor mean(statistic);
  Tensor inv_std(statistic);
  reference::run(d, {.x = x.bytes.data(),
                     .y = y.bytes.data(),
                     .saved_mean = mean.bytes.data(),
                     .saved_inv_std = inv_std.bytes.data()})
      .throw_if_error();
  return {{"saved_mean", mean}, {"saved_inv_std", inv_std}};
}

}  // namespace kernels::tools
