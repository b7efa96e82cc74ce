// Which problems the other libraries are asked to run.
#include "tests/support/batchnorm.hpp"
#include "tools/peers/problems.hpp"

namespace kernels::tests {
namespace {

TEST(Peers, TakeOnlyBatchnormsWhoseTensorsAreLaidOutAlike) {
  const TensorDescriptor x(f16, {4, 16, 7, 7}, Layout::channels_last);
  const TensorDescriptor other_layout(f16, x.dims());
  EXPECT_TRUE(tools::is_plain_layer(inference_of(x)));
  EXPECT_TRUE(tools::is_plain_layer(training_of(x)));
  EXPECT_TRUE(tools::is_plain_layer(backward_of(x)));

  BatchnormTrainingDescriptor training = training_of(x);
  training.y = other_layout;
  EXPECT_FALSE(tools::is_plain_layer(training));

  BatchnormBackwardDescriptor backward = backward_of(x);
  backward.dx = other_layout;
  EXPECT_FALSE(tools::is_plain_layer(backward));
  for (const TensorDescriptor& dy : {other_layout, {f16, x.dims(), Dims{16, 1, 0, 0}}}) {
    backward = backward_of(x);
    backward.dy = dy;
    EXPECT_FALSE(tools::is_plain_layer(backward));
  }
}

}  // namespace
}  // namespace kernels::tests
