// Plan::describe() for batchnorm.
#include "src/batchnorm/schedule.hpp"
#include "src/core/errors.hpp"

#include <string>

namespace kernels::detail::batchnorm {
namespace {

const char* name_of(Pass pass) {
  switch (pass) {
    case Pass::fold_statistics: return "statistics";
    case Pass::normalize: return "normalize";
    case Pass::fold_gradients: return "gradient sums";
    case Pass::input_gradient: break;
  }
  return "input gradient";
}

const char* name_of(Specialization specialization) {
  switch (specialization) {
    case Specialization::relu_aligned: return "relu_aligned";
    case Specialization::relu_unaligned: return "relu_unaligned";
    case Specialization::swish_aligned: return "swish_aligned";
    case Specialization::relu_strided: return "relu_strided";
    case Specialization::generic: return "generic";
    case Specialization::generic_strided: break;
  }
  return "generic_strided";
}

const char* name_of(AccessKind access) {
  switch (access) {
    case AccessKind::packs: return "by packs";
    case AccessKind::indexed: return "by indexed packs";
    case AccessKind::unaligned: return "by unaligned packs";
    case AccessKind::constant: return "constant";
    case AccessKind::strided: return "strided";
    case AccessKind::elements: break;
  }
  return "element by element";
}

/// Names the tensors that a launch cannot access by packs, and how it does.
std::string describe_accesses(const Schedule& schedule, const Params& params) {
  std::string words;
  for (int i = 0; i < data_tensor_count; ++i) {
    const AccessKind access = data_refs_in(params)[i]->access;
    if (access != AccessKind::packs) words += text(", ", schedule.names[i], " ", name_of(access));
  }
  return words;
}

std::string describe_small(const KernelLaunch& kernel) {
  const LaunchConfig& config = kernel.config;
  return text(name_of(kernel.pass),
              " (small; channels per tile: ", config.tiling.tile_channels.divisor(), "; grid ",
              config.tiling.tiles.divisor(), " x ", config.splits.count.divisor(),
              config.is_unsplit() ? ")" : "; blocks wait)");
}

std::string describe_cache(InputCache cache, const Pipeline& pipeline) {
  switch (cache) {
    case InputCache::shared:
      return text(", up to ", pipeline.stages.divisor() * loads_per_thread,
                  " cached in shared memory");
    case InputCache::shared_and_registers:
      return text(", up to ", pipeline.stages.divisor() * loads_per_thread,
                  " cached in shared memory, and more in registers");
    case InputCache::registers: return ", cached in registers";
    case InputCache::none: break;
  }
  return "";
}

std::string describe_launch(const Schedule& schedule, const KernelLaunch& kernel) {
  const auto [specialization, cache, args] =
      variant_of(schedule, kernel, after_transposing(schedule, schedule.params));
  const auto& [tiling, splits, pipeline, partials] = args.config;
  const bool joined = tiling.joined_samples > 1;
  std::string words = text(name_of(kernel.pass), " (", name_of(specialization),
                           describe_accesses(schedule, args.params),
                           "; channels per tile: ", tiling.tile_channels.divisor());
  if (joined) words += text(" of ", tiling.joined_samples, " joined samples");
  words += text("; grid ", tiling.tiles.divisor(), " x ", splits.count.divisor(),
                "; steps: ", splits.max_steps());
  if (folds(kernel.pass)) words += describe_cache(cache, pipeline);
  if (!partials.single_pass()) return words + (merges_apart(kernel) ? "), merge" : ")");
  const bool two_levels = joined || partials.chunks.divisor() > 1;
  return text(partials.clearing == Clearing::by_kernel ? "clear, " : "", words, "; blocks wait",
              two_levels ? ", and merge in two levels)" : ")");
}

}  // namespace

std::string describe(const Schedule& schedule) {
  if (schedule.small) return describe_small(schedule.launches.front());
  std::string words = schedule.parts ? "merge of parts" : "";
  if (schedule.transposed)
    words = text("transpose ", schedule.names[schedule.transposed->input], " (grid ",
                 schedule.transposed->pass.blocks, ")");
  for (const KernelLaunch& kernel : schedule.launches)
    words += (words.empty() ? "" : ", ") + describe_launch(schedule, kernel);
  return words.empty() ? "no launch" : words;
}

}  // namespace kernels::detail::batchnorm
