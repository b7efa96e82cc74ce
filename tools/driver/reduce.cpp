#include "src/core/tensors.hpp"
#include "src/reduce/modes.hpp"
#include "tools/driver/commands.hpp"
#include "tools/driver/selection.hpp"

#include <algorithm>
#include <numeric>

namespace kernels::driver {
namespace {

/// Null for a tensor that can be reduced.
const char* why_copied(const Options& options, const Entry& entry) {
  const auto rank = static_cast<int>(entry.shape.size());
  if (entry.type() == DataType::unset) return "a type that has no reduction";
  if (rank < 1 || rank > max_rank) return "not 1 to 8 dims";
  const bool has_axes = std::ranges::all_of(options.reduction.axes,
                                            [&](int axis) { return axis >= -rank && axis < rank; });
  return has_axes ? nullptr : "too few dims for --axes";
}

/// Integers widen to a type that holds the result. Unset stands for x's type.
DataType default_output_type(const Options& options, DataType x) {
  if (!detail::is_integer(x)) return DataType::unset;
  if (options.blend.alpha != 1 || options.blend.beta != 0) return DataType::f64;
  const ReduceMode mode = options.reduction.mode;
  return detail::keeps_range(mode) ? x : detail::widened_type(mode);
}

/// With both signs, a list can name one axis twice at some ranks alone.
std::vector<int> axes_at_rank(const std::vector<int>& listed, int rank) {
  std::vector<int> axes;
  for (const int axis : listed) {
    const int from_other_end = axis < 0 ? axis + rank : axis - rank;
    if (std::find(axes.begin(), axes.end(), from_other_end) == axes.end()) axes.push_back(axis);
  }
  if (listed.empty()) {
    axes.resize(static_cast<std::size_t>(rank));
    std::iota(axes.begin(), axes.end(), 0);
  }
  return axes;
}

}  // namespace

Problem reduce(const Options& options, const TensorDescriptor& x) {
  ReductionDescriptor d = options.reduction;
  d.x = x;
  d.y.set_data_type(options.out_type != DataType::unset
                        ? options.out_type
                        : default_output_type(options, x.data_type()));
  d.axes = axes_at_rank(d.axes, x.rank());
  return {d, options.blend};
}

Conversion reduce(const Options& options, const Reader& input) {
  require_unquantized(input);
  if (options.blend.beta != 0)
    throw BadInput("--beta needs an earlier y, which a file does not give");
  const std::set<std::string> skipped = skipped_names(options, input.header());
  Conversion conversion{.verb = "Reduced", .metadata = input.header().metadata};
  for (const auto& item : input.header().entries) {
    const std::string& name = item.first;
    if (const char* reason = skipped.contains(name) ? "--skip" : why_copied(options, item.second)) {
      conversion.copied[name] = reason;
      continue;
    }
    Job job{.title = in_quotes(name),
            .problem = planned_for(
                name, [&] { return reduce(options, on_device(item.second, options.layout)); }),
            .inputs = {{"x", name}},
            .outputs = {{"y", name}}};
    if (options.reduction.indices) job.outputs["indices"] = name + ".indices";
    if (options.reduction.mean) job.outputs["mean"] = name + ".mean";
    conversion.jobs.push_back(job);
  }
  if (conversion.jobs.empty() && skipped.empty())
    throw BadInput(options.input +
                   " has no tensor of rank 1 to 8 with those axes and a type that can be reduced");
  return conversion;
}

}  // namespace kernels::driver
