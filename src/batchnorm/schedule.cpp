// A phase folds, applies, or does both. Both take a single pass where blocks may wait for each
// other, or where the tiles are not split. Otherwise one kernel folds, a second merges, and a
// third applies, backwards, so that it starts with what the L2 cache still holds. A small tensor
// takes a kernel of its own, and an input in another layout is first transposed into the output.
//
// A device without asynchronous copies uses the pipeline only for blocks that may wait.
#include "src/batchnorm/schedule.hpp"

#include "src/batchnorm/access.hpp"
#include "src/batchnorm/launch_config.hpp"
#include "src/batchnorm/outputs.hpp"
#include "src/batchnorm/params.hpp"
#include "src/batchnorm/small.hpp"
#include "src/batchnorm/tiling.hpp"
#include "src/batchnorm/transpose.hpp"
#include "src/core/axes.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace kernels::detail::batchnorm {
namespace {

using platform::DeviceFacts;

/// Whether each per-channel tensor has its channels side by side, in the kernels' order.
template <class Descriptor>
bool has_dense_channel_tensors(const Descriptor& d, Params params) {
  bool dense = true;
  for_each_operand_in(params, d, [&]<class Ref>(const Ref& ref, const auto&... /*operand*/) {
    if constexpr (std::is_same_v<Ref, ChannelTensorRef>) dense &= ref.layout == 0;
  });
  return dense;
}

/// Whether the fast paths have the arithmetic.
template <class Descriptor>
bool is_usual_layer(const Descriptor& d, const Params& params) {
  const bool usual_activation =
      params.activation.rectifier || params.activation.mode == ActivationMode::swish;
  if constexpr (requires { d.dresidual; }) {
    if (d.dresidual) return false;
  }
  if constexpr (requires { d.dy; })
    return usual_activation && params.input_count == 2 && !params.frozen &&
           if_present(d.saved_mean);
  else
    return usual_activation && params.input_count == 1;
}

/// Whether an activation takes a few instructions, and no transcendental function.
bool is_cheap(ActivationMode mode) {
  using enum ActivationMode;
  return mode == identity || mode == relu || mode == abs || mode == hard_swish;
}

void require_one_data_type(const DataTensors& tensors) {
  const DataType type = tensors.descriptors[0]->data_type();
  for (int i = 1; i < data_tensor_count; ++i) {
    if (const TensorDescriptor* tensor = tensors.descriptors[i]) {
      require_support(tensor->data_type() == type, tensors.names[i], " has the type ",
                      tensor->data_type(), ", and only x's is supported, which is ", type);
    }
  }
}

std::optional<TransposedInput> transposed_input_of(const DataTensors& tensors) {
  for (int input = 0; input < max_inputs && tensors.out() != nullptr; ++input) {
    if (tensors.descriptors[input] == nullptr) break;
    if (const auto pass = transpose_of(*tensors.descriptors[input], *tensors.out()))
      return TransposedInput{input, *pass};
  }
  return std::nullopt;
}

bool caches_enough(const LaunchConfig& config, const Tuning& tuning) {
  return config.splits.max_steps() <=
         tuning.max_input_per_cached * config.pipeline.stages.divisor() * loads_per_thread;
}

class Scheduler {
 public:
  template <class Descriptor>
  Scheduler(const Descriptor& d, const DeviceFacts& device, const PlanOptions& options)
      : tensors_(data_tensors_of(d)),
        mode_(d.mode),
        data_(tensors_.layout(), d.mode, tensors_.descriptors),
        device_(device),
        tuning_(tuning_for<Tuning>(device)),
        options_(options),
        idle_(writes_nothing(d)) {
    require_one_data_type(tensors_);
    schedule_.type = d.x.data_type();
    schedule_.names = tensors_.names;
    schedule_.params = params_of(d, data_);
    schedule_.generic_cache = device.has_async_copy ? InputCache::shared : InputCache::none;
    schedule_.transposed = transposed_input_of(tensors_);
    // What follows the transposing pass is in place.
    if (schedule_.transposed) tuning_.max_self_clearing_bytes = 0;
    dense_channel_tensors_ = has_dense_channel_tensors(d, schedule_.params);
    usual_layer_ = is_usual_layer(d, schedule_.params) && dense_channel_tensors_;
    const Params params = after_transposing(schedule_, schedule_.params);
    for (int i = 0; i < data_tensor_count; ++i) {
      if (tensors_.descriptors[i] != nullptr) regularity_.add(*data_refs_in(params)[i], data_);
    }
    fast_path_ = usual_layer_ && regularity_.by_packs;
  }

  Schedule elementwise(Pass pass) {
    if (!idle_) schedule_.launches = {elementwise_launch(pass)};
    return specialized();
  }

  Schedule folding(Pass pass) {
    if (!idle_) schedule_.launches = {two_pass_launch(problem(pass, false))};
    return with_partials();
  }

  /// `statistics_first` is for a backward pass that is given none.
  Schedule folding_and_applying(Pass fold, Pass apply, bool statistics_first) {
    if (idle_) return schedule_;
    const bool may_wait = options_.blocks_may_wait.value_or(tuning_.blocks_may_wait != 0);
    if (dense_channel_tensors_ && !statistics_first && !schedule_.params.frozen) {
      // Without partials the blocks cannot wait.
      if (const auto small = small_launch(problem(fold), tensors_, mode_,
                                          may_wait ? workspace_limit() : 0, options_.wait_limit)) {
        schedule_.transposed.reset();
        schedule_.small = small->small;
        schedule_.launches = {{fold, InputCache::none, small->config}};
        return with_partials();
      }
    }
    if (const auto config =
            single_pass_registers_config(problem(fold, true, InputCache::registers))) {
      schedule_.launches = {{fold, InputCache::registers, *config}};
      return specialized();
    }

    KernelLaunch kernel = may_wait ? single_pass_launch(fold) : KernelLaunch{};
    // No elementwise fast path reads strides, so for those a second kernel never pays.
    const bool is_single_pass =
        may_wait && (!regularity_.by_packs || caches_enough(kernel.config, tuning_));
    const auto channels = static_cast<std::size_t>(data_.channels());
    if (statistics_first || (!is_single_pass && fold == Pass::fold_statistics)) {
      schedule_.mean = workspace_.reserve(channels * sizeof(float));
      schedule_.inv_std = workspace_.reserve(channels * sizeof(float));
    }
    if (!is_single_pass && fold == Pass::fold_gradients)
      schedule_.totals = workspace_.reserve(3 * channels * sizeof(double));

    if (!is_single_pass) {
      kernel = two_pass_launch(problem(fold));
    } else if (statistics_first) {
      kernel = single_pass_launch(fold);  // The statistics have taken some of the workspace.
    }
    if (is_single_pass && !statistics_first && regularity_.by_packs && device_.has_async_copy)
      kernel.strided_config = single_pass_config(misaligned(fold));
    schedule_.launches = {kernel};
    if (kernel.config.is_unsplit()) return kernel.strided_config ? with_partials() : specialized();

    if (statistics_first) {
      Problem statistics = problem(Pass::fold_statistics, false);
      statistics.inputs = 1;
      statistics.fast_path = false;
      schedule_.launches.insert(schedule_.launches.begin(), two_pass_launch(statistics));
    }
    if (!is_single_pass)
      schedule_.launches.emplace_back(elementwise_launch(apply)).config.splits.backwards = true;
    return with_partials();
  }

 private:
  Problem problem(Pass pass, bool applies = true, std::optional<InputCache> cache = {}) const {
    return {data_,
            device_,
            tuning_,
            pass,
            cache.value_or(schedule_.generic_cache),
            schedule_.params.input_count,
            applies,
            fast_path_,
            regularity_.may_join,
            regularity_.aligned,
            !regularity_.asynchronous ||
                (!usual_layer_ && !is_cheap(schedule_.params.activation.mode))};
  }

  KernelLaunch elementwise_launch(Pass pass) const {
    return {pass, schedule_.generic_cache, elementwise_config(problem(pass))};
  }

  KernelLaunch two_pass_launch(const Problem& problem) const {
    return {problem.pass, problem.cache, two_pass_config(problem, workspace_limit())};
  }

  KernelLaunch single_pass_launch(Pass fold) const {
    if (device_.has_async_copy && regularity_.by_packs) {
      const Problem both = problem(fold, true, InputCache::shared_and_registers);
      const LaunchConfig config = single_pass_config(both);
      const Specialization specialization = specialization_of(config);
      if (has_register_stages(fold, specialization, has_several_channels(config.tiling)) &&
          (is_fast_path(specialization) || is_cheap(schedule_.params.activation.mode)) &&
          gains_from_register_stages(both, config))
        return {fold, both.cache, config};
    }
    return {fold, InputCache::shared, single_pass_config(problem(fold, true, InputCache::shared))};
  }

  LaunchConfig single_pass_config(const Problem& problem) const {
    return single_pass_shared_config(problem, workspace_limit(), options_.wait_limit);
  }

  /// The problem of a call with a misaligned pointer.
  Problem misaligned(Pass fold) const {
    Problem strided = problem(fold);
    strided.fast_path = strided.aligned = false;
    strided.compute_bound = true;
    return strided;
  }

  std::size_t workspace_limit() const {
    return workspace_.available_within(
        std::min<std::size_t>(options_.max_workspace_bytes, tuning_.max_workspace_bytes));
  }

  /// Reserves the partials buffer, which the launches use in turn.
  Schedule with_partials() {
    std::size_t bytes = 0;
    for (const KernelLaunch& kernel : schedule_.launches) {
      if (folds(kernel.pass)) bytes = std::max(bytes, partials_bytes(kernel.pass, kernel.config));
      if (kernel.strided_config)
        bytes = std::max(bytes, partials_bytes(kernel.pass, *kernel.strided_config));
    }
    schedule_.partials = workspace_.reserve(bytes);
    schedule_.workspace = workspace_;
    return specialized();
  }

  /// For a launch that accesses all tensors by packs.
  Specialization specialization_of(const LaunchConfig& config) const {
    if (!fast_path_) return Specialization::generic;
    const bool unaligned = config.tiling.unaligned;
    if (schedule_.params.activation.mode == ActivationMode::swish)
      return unaligned ? Specialization::generic : Specialization::swish_aligned;
    return unaligned ? Specialization::relu_unaligned : Specialization::relu_aligned;
  }

  /// Completes the schedule with each launch's specialization.
  Schedule specialized() {
    for (KernelLaunch& kernel : schedule_.launches) {
      kernel.specialization = specialization_of(kernel.config);
      if (usual_layer_ && schedule_.params.activation.mode != ActivationMode::swish &&
          folds(kernel.pass) && device_.has_async_copy)
        kernel.strided_specialization = Specialization::relu_strided;
    }
    return schedule_;
  }

  DataTensors tensors_;
  BatchnormMode mode_;
  Arrangement data_;
  const DeviceFacts& device_;
  Tuning tuning_;
  const PlanOptions& options_;
  bool idle_;
  bool dense_channel_tensors_;
  bool usual_layer_;
  Regularity regularity_;
  bool fast_path_;
  WorkspaceLayout workspace_;
  Schedule schedule_;
};

}  // namespace

template <>
Schedule schedule(const BatchnormInferenceDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  return Scheduler(d, device, options).elementwise(Pass::normalize);
}

template <>
Schedule schedule(const BatchnormTrainingDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  return Scheduler(d, device, options)
      .folding_and_applying(Pass::fold_statistics, Pass::normalize, false);
}

template <>
Schedule schedule(const BatchnormBackwardDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  Scheduler scheduler(d, device, options);
  const bool needs_no_sums = d.sums || (d.frozen_mean && !d.dscale && !d.dbias);
  if (needs_no_sums) return scheduler.elementwise(Pass::input_gradient);
  return scheduler.folding_and_applying(Pass::fold_gradients, Pass::input_gradient,
                                        !d.saved_mean && !d.frozen_mean);
}

template <>
Schedule schedule(const BatchnormStatisticsDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  return Scheduler(d, device, options).folding(Pass::fold_statistics);
}

template <>
Schedule schedule(const BatchnormGradientSumsDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  return Scheduler(d, device, options).folding(Pass::fold_gradients);
}

template <>
Schedule schedule(const BatchnormMergeDescriptor& d, const DeviceFacts& /*device*/,
                  const PlanOptions& /*options*/) {
  const Dims& dims = d.parts.dims();
  launchable(ceil_div(dims[2], block_threads));
  Schedule schedule;
  schedule.parts = {.channels = dims[2], .count = dims[0], .stride = d.parts.strides()[0]};
  schedule.params =
      params_of(d, Arrangement({DataType::f32, {1, dims[2]}}, BatchnormMode::spatial));
  return schedule;
}

}  // namespace kernels::detail::batchnorm
