// The AMD build, on GPUs that this program makes up: it defines HIP's queries itself.
#include <gtest/gtest.h>
#include <hip/hip_runtime_api.h>
#include <kernels/kernels.hpp>

#include "gpu_targets.h"

#include <cstdio>
#include <string>

namespace {

using namespace kernels;

std::string present;
const std::string built = std::initializer_list<const char*>{KERNELS_GPU_TARGETS}.begin()[0];
const ReductionDescriptor sum{.mode = ReduceMode::add, .x = {DataType::f32, {64, 64}}, .axes = {1}};

TEST(AmdRuntime, PlanningNamesBothGpusWhereTheyDiffer) {
  // The second is the start of a real target's name.
  for (const char* target : {"gfx803", "gfx90:xnack-"}) {
    present = target;
    for (const Status& status : {make_plan(sum).status(), check_device()}) {
      EXPECT_EQ(status.code(), StatusCode::device_error);
      EXPECT_NE(status.message().find("this GPU is " + present), std::string::npos) << status;
      EXPECT_NE(status.message().find("built for " + built), std::string::npos) << status;
    }
  }
}

TEST(AmdRuntime, FeaturesThatTheBuildLeavesOpenMakeNoDifference) {
  for (const char* features : {"", ":sramecc+:xnack-"}) {
    present = built + features;
    EXPECT_TRUE(make_plan(sum)) << make_plan(sum).status();
  }
}

}  // namespace

#pragma GCC visibility push(default)

hipError_t hipGetDeviceCount(int* count) {
  *count = 1;
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) {
  *device = 0;
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t name, int /*device*/) {
  *value = 110;
  return name == hipDeviceAttributeMultiprocessorCount ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int /*device*/) {
  std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s", present.c_str());
  return hipSuccess;
}

#pragma GCC visibility pop
