#include "src/miopen/reduce/plans.hpp"

#include "src/miopen/device.hpp"
#include "src/miopen/plan_cache.hpp"

#include <limits>

namespace kernels::miopen {
namespace {

struct Key {
  Settings settings;
  int device;
  Shape a;
  Shape c;
  std::size_t workspace_limit;

  bool operator==(const Key&) const = default;
};

Planned plan_anew(const Key& key) {
  Translation translation = translate({key.settings, key.a, key.c});
  // Each call is logged instead.
  const PlanOptions options{.max_workspace_bytes = key.workspace_limit, .logged = false};
  ReductionPlan plan = make_plan(translation.descriptor, options).value();
  return {std::move(translation), std::move(plan)};
}

}  // namespace

std::shared_ptr<const Planned> planned(const Request& request, std::size_t workspace_bytes) {
  using Plans = PlanCache<Key, plan_anew>;
  Key key{request.settings, current_device(), request.a, request.c,
          std::numeric_limits<std::size_t>::max()};
  std::shared_ptr<const Planned> fastest = Plans::find_or_plan(key);
  if (fastest->plan.workspace_bytes() <= workspace_bytes) return fastest;
  key.workspace_limit = workspace_bytes;
  return Plans::find_or_plan(key);
}

}  // namespace kernels::miopen
