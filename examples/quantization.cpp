// To MXFP4 and back.
#include <kernels/kernels.hpp>

#include "device_array.hpp"

int main() try {
  using namespace kernels;

  const QuantizePlan quantize =
      make_plan(QuantizeDescriptor{.format = BlockFormat::mxfp4, .x = {DataType::f32, {6}}})
          .value();

  // The plan's descriptor has the outputs' types, dims and sizes.
  const QuantizeDescriptor& d = quantize.descriptor();
  const DequantizePlan dequantize =
      make_plan(DequantizeDescriptor{.format = d.format, .x = d.y, .scale = d.scale}).value();

  const DeviceArray<float> x({6, -3.2F, 0.4F, 1.1F, 0.1F, 4.9F});
  const DeviceArray<unsigned char> codes(d.y.size_bytes());
  const DeviceArray<unsigned char> scale(d.scale.size_bytes());
  const DeviceArray<float> restored(6);

  quantize.execute({.x = x.data(), .y = codes.data(), .scale = scale.data()}).throw_if_error();
  dequantize.execute({.x = codes.data(), .scale = scale.data(), .y = restored.data()})
      .throw_if_error();
  scale.print("scale");
  restored.print("restored");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
