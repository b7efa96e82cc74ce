// Checkpoints that a release wrote open in every later one.
#include "tests/support/driver.hpp"

namespace kernels::tests {
namespace {

Tensor tensor_in(driver::Reader& file, const std::string& name) {
  Tensor tensor(TensorDescriptor(file.entry(name).type(), file.entry(name).shape));
  tensor.bytes = file.read(name);
  return tensor;
}

TEST_F(Driver, RestoresVersion1CheckpointsAsTheirReleaseDid) {
  // NAME.restored.safetensors is what that release made of NAME.safetensors.
  for (const std::string name : {"nvfp4_bare", "nvfp4_auto", "mxfp6_tiled", "fp8_128x128"}) {
    const std::string stem = KERNELS_FIXTURES "/v1/" + name;
    fs::copy_file(stem + ".safetensors", name);
    ASSERT_TRUE(ends("dequantize --output out --input " + name, 0));
    driver::Reader actual("out");
    driver::Reader expected(stem + ".restored.safetensors");
    EXPECT_EQ(actual.header().metadata, expected.header().metadata);
    EXPECT_EQ(actual.header().entries.size(), expected.header().entries.size());
    for (const auto& item : expected.header().entries) {
      const Tensor tensor = tensor_in(actual, item.first);
      EXPECT_EQ(tensor.descriptor, tensor_in(expected, item.first).descriptor);
      // By value, as a NaN's bits differ among platforms.
      EXPECT_TRUE(holds(tensor, tensor_in(expected, item.first).values())) << name << item.first;
    }
  }
}

}  // namespace
}  // namespace kernels::tests
