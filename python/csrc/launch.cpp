#include "launch.hpp"

#include <c10/core/Allocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <algorithm>
#include <array>
#include <utility>

namespace libkernels {
namespace {

using kernels::DataType;

constexpr std::string_view platform = KERNELS_PLATFORM_NAME;
// PyTorch for ROCm also calls its GPUs "cuda".
constexpr at::DeviceType device_type = platform == "host" ? at::kCPU : at::kCUDA;

constexpr std::array<std::pair<at::ScalarType, DataType>, 14> data_types{{
    {at::kHalf, DataType::f16},
    {at::kBFloat16, DataType::bf16},
    {at::kFloat, DataType::f32},
    {at::kDouble, DataType::f64},
    {at::kBool, DataType::boolean},
    {at::kByte, DataType::u8},
    {at::kChar, DataType::i8},
    {at::kInt, DataType::i32},
    {at::kLong, DataType::i64},
    {at::kFloat8_e4m3fn, DataType::e4m3},
    {at::kFloat8_e5m2, DataType::e5m2},
    {at::kFloat8_e4m3fnuz, DataType::e4m3_fnuz},
    {at::kFloat8_e5m2fnuz, DataType::e5m2_fnuz},
    {at::kFloat8_e8m0fnu, DataType::e8m0},
}};

DataType data_type_of(const NamedTensor& operand) {
  if (operand.as && operand.as->type != DataType::unset) return operand.as->type;
  const at::ScalarType type = operand.tensor.scalar_type();
  const auto found = std::ranges::find(data_types, type, &decltype(data_types)::value_type::first);
  TORCH_CHECK_TYPE(found != data_types.end(), operand.name, " has the type ", python_name(type),
                   ", which libkernels has no kernels for");
  return found->second;
}

}  // namespace

const Tensor& or_undefined(const MaybeTensor& tensor) {
  static const Tensor undefined;
  return tensor ? *tensor : undefined;
}

std::string python_name(at::ScalarType type) {
  return c10::str("torch.", c10::getDtypeNames(type).first);
}

void check(const kernels::Status& status) {
  TORCH_CHECK_NOT_IMPLEMENTED(status.code() != kernels::StatusCode::not_supported,
                              status.message());
  TORCH_CHECK(status.code() != kernels::StatusCode::device_error, status.message());
  TORCH_CHECK_VALUE(status.ok(), status.message());
}

bool runs_on(at::Device device) { return device.type() == device_type; }

void check_device(const NamedTensor& first) {
  const at::Device device = first.tensor.device();
  TORCH_CHECK(runs_on(device), first.name, " is on ", device, ", but libkernels was built for ",
              platform, ": move it with .to(\"", device_type, "\")",
              device.is_cpu()    ? ", or install libkernels again with KERNELS_PLATFORM=host"
              : device.is_cuda() ? ", or install libkernels again without KERNELS_PLATFORM"
                                 : "");
}

void append(Signature& signature, const NamedTensor& operand, const NamedTensor& first) {
  const Tensor& tensor = operand.tensor;
  if (!tensor.defined()) return signature.push_back(static_cast<int>(DataType::unset));
  const at::Device device = first.tensor.device();
  TORCH_CHECK(tensor.device() == device, operand.name, " is on ", tensor.device(), ", but ",
              first.name, " is on ", device, ": move it with .to(\"", device, "\")");
  TORCH_CHECK_TYPE(tensor.layout() == at::kStrided, operand.name, " is ", tensor.layout(),
                   ", but must be a plain strided tensor");
  const at::IntArrayRef sizes = operand.as ? operand.as->sizes : tensor.sizes();
  const at::IntArrayRef strides = operand.as ? at::IntArrayRef() : tensor.strides();
  signature.append(
      {static_cast<int>(data_type_of(operand)), std::ssize(sizes), std::ssize(strides)});
  signature.append(sizes.begin(), sizes.end());
  signature.append(strides.begin(), strides.end());
}

kernels::TensorDescriptor describe(const NamedTensor& operand) {
  if (operand.as) return {data_type_of(operand), operand.as->sizes.vec()};
  return {data_type_of(operand), operand.tensor.sizes().vec(), operand.tensor.strides().vec()};
}

kernels::Stream current_stream(at::Device device) {
  if (device.is_cpu()) return nullptr;
  return c10::impl::getDeviceGuardImpl(device.type())->getStream(device).native_handle();
}

at::DataPtr allocate_workspace(std::size_t bytes, at::Device device) {
  return bytes == 0 ? at::DataPtr() : c10::GetAllocator(device.type())->allocate(bytes);
}

}  // namespace libkernels
