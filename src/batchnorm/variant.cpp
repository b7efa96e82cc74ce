// Fits a launch to one call, whose pointers may be misaligned.
#include "src/batchnorm/access.hpp"
#include "src/batchnorm/schedule.hpp"
#include "src/core/tensors.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {

KernelVariant variant_of(const Schedule& schedule, const KernelLaunch& kernel,
                         const Params& params) {
  // Only the last launch writes data tensors.
  const int used = &kernel == &schedule.launches.back() ? data_tensor_count : max_inputs;
  const auto args_with = [&](const LaunchConfig& config) {
    Args args{.config = config, .params = params};
    for (int i = 0; i < used; ++i) {
      TensorRef& tensor = *data_refs_in(args.params)[i];
      if (!schedule.names[i].empty())
        tensor = in_rows(tensor, config, params, element_bytes(schedule.type));
    }
    return args;
  };
  const auto by_packs = [](const TensorRef* tensor) { return tensor->access == AccessKind::packs; };

  Args args = args_with(kernel.config);
  if (std::ranges::all_of(data_refs_in(args.params), by_packs)) {
    const bool own_cache =
        is_fast_path(kernel.specialization) || kernel.cache == InputCache::shared_and_registers;
    return {kernel.specialization, own_cache ? kernel.cache : schedule.generic_cache, args};
  }
  if (kernel.strided_config) args = args_with(*kernel.strided_config);
  const bool writes_packs = by_packs(&args.params.out) && by_packs(&args.params.dresidual);
  return {writes_packs ? kernel.strided_specialization : Specialization::generic_strided,
          schedule.generic_cache, args};
}

}  // namespace kernels::detail::batchnorm
