// MIOpen's three batchnorm calls. Each is run here, or else passed on to MIOpen as it came.
#include "src/miopen/batchnorm/run.hpp"
#include "src/miopen/log.hpp"
#include "src/miopen/objects.hpp"

using namespace kernels;
using namespace kernels::miopen;

namespace {

/// A function of MIOpen's own, in the two forms that it has.
template <class Plain, class V2>
struct OwnForms {
  explicit OwnForms(const std::string& name)
      : plain(miopens_own<Plain>(name.c_str())), v2(miopens_own<V2>((name + "_V2").c_str())) {}

  /// Null where we stand alone.
  Plain* plain;
  /// Null in an older MIOpen, whose callers have only the plain form. Where there is one, it must
  /// be called, as MIOpen's plain form would call ours.
  V2* v2;
};

/// `pass_on` is given the OwnForms.
template <class Plain, class V2, class Run, class PassOn>
miopenStatus_t run_or_pass_on(const char* function, const Run& run, const PassOn& pass_on) {
  miopenStatus_t miopens_status = miopenStatusSuccess;
  const miopenStatus_t our_status = guarded(function, [&] {
    try {
      run();
    } catch (const LaunchError&) {
      // A second run could move the running statistics twice.
      throw;
    } catch (const std::exception& refusal) {
      static const OwnForms<Plain, V2> forms(function);
      if (forms.plain == nullptr) throw;
      if (is_logging())
        std::fprintf(stderr, "kernels: %s goes to MIOpen: %s\n", function, refusal.what());
      miopens_status = pass_on(forms);
    }
  });
  return our_status == miopenStatusSuccess ? miopens_status : our_status;
}

void require_no_blend(const void* alpha, const void* beta) {
  if (*static_cast<const float*>(given(alpha, "alpha")) != 1 ||
      *static_cast<const float*>(given(beta, "beta")) != 0)
    bad_parameter("alpha and beta must be the floats 1 and 0");
}

}  // namespace

miopenStatus_t miopenBatchNormalizationForwardTraining_V2(
    miopenHandle_t handle, miopenBatchNormMode_t mode, void* alpha, void* beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t y_tensor, void* y,
    miopenTensorDescriptor_t scale_tensor, miopenTensorDescriptor_t bias_tensor,
    miopenTensorDescriptor_t mean_tensor, miopenTensorDescriptor_t variance_tensor, void* scale,
    void* bias, double momentum, void* running_mean, void* running_variance, double epsilon,
    void* saved_mean, void* saved_inv_std) {
  constexpr const char* function = "miopenBatchNormalizationForwardTraining";
  const auto ours = [&] {
    require_no_blend(alpha, beta);
    run(function, handle,
        layer_of({mode, x_tensor, y_tensor, x_tensor, scale_tensor, bias_tensor, mean_tensor,
                  variance_tensor, epsilon}),
        BatchnormTrainingArguments{.x = x,
                                   .y = y,
                                   .scale = scale,
                                   .bias = bias,
                                   .saved_mean = saved_mean,
                                   .saved_inv_std = saved_inv_std,
                                   .running_mean = running_mean,
                                   .running_variance = running_variance,
                                   .momentum = momentum});
  };
  const auto pass_on = [&](const auto& forms) {
    const auto call = [&](auto* form, auto... parameter_tensors) {
      return form(handle, mode, alpha, beta, x_tensor, x, y_tensor, y, parameter_tensors..., scale,
                  bias, momentum, running_mean, running_variance, epsilon, saved_mean,
                  saved_inv_std);
    };
    return forms.v2 != nullptr
               ? call(forms.v2, scale_tensor, bias_tensor, mean_tensor, variance_tensor)
               : call(forms.plain, scale_tensor);
  };
  return run_or_pass_on<decltype(miopenBatchNormalizationForwardTraining),
                        decltype(miopenBatchNormalizationForwardTraining_V2)>(function, ours,
                                                                              pass_on);
}

miopenStatus_t miopenBatchNormalizationForwardInference_V2(
    miopenHandle_t handle, miopenBatchNormMode_t mode, void* alpha, void* beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t y_tensor, void* y,
    miopenTensorDescriptor_t scale_tensor, miopenTensorDescriptor_t bias_tensor,
    miopenTensorDescriptor_t mean_tensor, miopenTensorDescriptor_t variance_tensor, void* scale,
    void* bias, void* mean, void* variance, double epsilon) {
  constexpr const char* function = "miopenBatchNormalizationForwardInference";
  const auto ours = [&] {
    require_no_blend(alpha, beta);
    run(function, handle,
        layer_of({mode, x_tensor, y_tensor, x_tensor, scale_tensor, bias_tensor, mean_tensor,
                  variance_tensor, epsilon}),
        BatchnormInferenceArguments{
            .x = x, .y = y, .scale = scale, .bias = bias, .mean = mean, .variance = variance});
  };
  const auto pass_on = [&](const auto& forms) {
    const auto call = [&](auto* form, auto... parameter_tensors) {
      return form(handle, mode, alpha, beta, x_tensor, x, y_tensor, y, parameter_tensors..., scale,
                  bias, mean, variance, epsilon);
    };
    return forms.v2 != nullptr
               ? call(forms.v2, scale_tensor, bias_tensor, mean_tensor, variance_tensor)
               : call(forms.plain, scale_tensor);
  };
  return run_or_pass_on<decltype(miopenBatchNormalizationForwardInference),
                        decltype(miopenBatchNormalizationForwardInference_V2)>(function, ours,
                                                                               pass_on);
}

miopenStatus_t miopenBatchNormalizationBackward_V2(
    miopenHandle_t handle, miopenBatchNormMode_t mode, const void* data_alpha,
    const void* data_beta, const void* parameter_alpha, const void* parameter_beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t dy_tensor,
    const void* dy, miopenTensorDescriptor_t dx_tensor, void* dx,
    miopenTensorDescriptor_t scale_tensor, miopenTensorDescriptor_t bias_tensor,
    miopenTensorDescriptor_t mean_tensor, miopenTensorDescriptor_t variance_tensor,
    const void* scale, void* dscale, void* dbias, double epsilon, const void* saved_mean,
    const void* saved_inv_std) {
  constexpr const char* function = "miopenBatchNormalizationBackward";
  const auto ours = [&] {
    require_no_blend(data_alpha, data_beta);
    require_no_blend(parameter_alpha, parameter_beta);
    run(function, handle,
        layer_of({mode, x_tensor, dx_tensor, dy_tensor, scale_tensor, bias_tensor, mean_tensor,
                  variance_tensor, epsilon}),
        BatchnormBackwardArguments{.x = x,
                                   .dy = dy,
                                   .dx = dx,
                                   .scale = scale,
                                   .saved_mean = saved_mean,
                                   .saved_inv_std = saved_inv_std,
                                   .dscale = dscale,
                                   .dbias = dbias});
  };
  const auto pass_on = [&](const auto& forms) {
    const auto call = [&](auto* form, auto... parameter_tensors) {
      return form(handle, mode, data_alpha, data_beta, parameter_alpha, parameter_beta, x_tensor, x,
                  dy_tensor, dy, dx_tensor, dx, parameter_tensors..., scale, dscale, dbias, epsilon,
                  saved_mean, saved_inv_std);
    };
    return forms.v2 != nullptr
               ? call(forms.v2, scale_tensor, bias_tensor, mean_tensor, variance_tensor)
               : call(forms.plain, scale_tensor);
  };
  return run_or_pass_on<decltype(miopenBatchNormalizationBackward),
                        decltype(miopenBatchNormalizationBackward_V2)>(function, ours, pass_on);
}

miopenStatus_t miopenBatchNormalizationForwardTraining(
    miopenHandle_t handle, miopenBatchNormMode_t mode, void* alpha, void* beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t y_tensor, void* y,
    miopenTensorDescriptor_t parameter_tensor, void* scale, void* bias, double momentum,
    void* running_mean, void* running_variance, double epsilon, void* saved_mean,
    void* saved_inv_std) {
  return miopenBatchNormalizationForwardTraining_V2(
      handle, mode, alpha, beta, x_tensor, x, y_tensor, y, parameter_tensor, parameter_tensor,
      parameter_tensor, parameter_tensor, scale, bias, momentum, running_mean, running_variance,
      epsilon, saved_mean, saved_inv_std);
}

miopenStatus_t miopenBatchNormalizationForwardInference(
    miopenHandle_t handle, miopenBatchNormMode_t mode, void* alpha, void* beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t y_tensor, void* y,
    miopenTensorDescriptor_t parameter_tensor, void* scale, void* bias, void* mean, void* variance,
    double epsilon) {
  return miopenBatchNormalizationForwardInference_V2(
      handle, mode, alpha, beta, x_tensor, x, y_tensor, y, parameter_tensor, parameter_tensor,
      parameter_tensor, parameter_tensor, scale, bias, mean, variance, epsilon);
}

miopenStatus_t miopenBatchNormalizationBackward(
    miopenHandle_t handle, miopenBatchNormMode_t mode, const void* data_alpha,
    const void* data_beta, const void* parameter_alpha, const void* parameter_beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t dy_tensor,
    const void* dy, miopenTensorDescriptor_t dx_tensor, void* dx,
    miopenTensorDescriptor_t parameter_tensor, const void* scale, void* dscale, void* dbias,
    double epsilon, const void* saved_mean, const void* saved_inv_std) {
  return miopenBatchNormalizationBackward_V2(
      handle, mode, data_alpha, data_beta, parameter_alpha, parameter_beta, x_tensor, x, dy_tensor,
      dy, dx_tensor, dx, parameter_tensor, parameter_tensor, parameter_tensor, parameter_tensor,
      scale, dscale, dbias, epsilon, saved_mean, saved_inv_std);
}
