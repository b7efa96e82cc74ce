// Plan and make_plan, once for all operations. An operation specializes Planner with:
//
//   schedule(descriptor, device, options)   a pure function; the result has `workspace`
//   enqueue(descriptor, schedule, arguments, workspace, stream)
//   describe(schedule)
#pragma once

#include <kernels/plan.hpp>

#include "kernels/platform/runtime.hpp"
#include "src/core/descriptor.hpp"
#include "src/core/log.hpp"
#include "src/core/workspace.hpp"

#include <memory>
#include <utility>

namespace kernels::detail {

template <class Descriptor>
struct Planner;

}  // namespace kernels::detail

namespace kernels {

template <class Descriptor>
struct KERNELS_HIDDEN Plan<Descriptor>::State {
  Descriptor descriptor;
  int device;
  typename detail::Planner<Descriptor>::Schedule schedule;
};

template <class Descriptor>
Result<Plan<Descriptor>> make_plan(const Descriptor& descriptor, const PlanOptions& options) {
  return detail::guarded<Result<Plan<Descriptor>>>([&] {
    using State = typename Plan<Descriptor>::State;
    Descriptor complete = detail::inferred(descriptor);
    detail::check_support(complete);
    detail::require(options.wait_limit.value_or(0) >= 0, "wait_limit is ", options.wait_limit,
                    ", but must not be negative");
    const int device = platform::current_device();
    auto schedule =
        detail::Planner<Descriptor>::schedule(complete, platform::facts_of(device), options);
    if (options.logged) detail::log_planned(complete);
    return Plan<Descriptor>(
        std::make_shared<const State>(State{std::move(complete), device, std::move(schedule)}));
  });
}

template <class Descriptor>
const Descriptor& Plan<Descriptor>::descriptor() const {
  return state_->descriptor;
}

template <class Descriptor>
std::size_t Plan<Descriptor>::workspace_bytes() const {
  return state_->schedule.workspace.bytes();
}

template <class Descriptor>
std::string Plan<Descriptor>::describe() const {
  return detail::Planner<Descriptor>::describe(state_->schedule);
}

template <class Descriptor>
Status Plan<Descriptor>::execute(const Arguments& arguments, Workspace workspace,
                                 Stream stream) const {
  return detail::guarded<Status>([&] {
    const std::size_t needed = workspace_bytes();
    detail::require(workspace.bytes >= needed, "workspace.bytes is ", workspace.bytes,
                    ", but the plan needs ", needed);
    detail::require(workspace.data != nullptr || needed == 0,
                    "workspace.data is null, but the plan needs ", needed, " bytes");
    detail::check_arguments(state_->descriptor, arguments, {workspace.data, needed});
    const int device = platform::current_device();
    detail::require(device == state_->device, "the current device is ", device,
                    ", but the plan was made on device ", state_->device);
    detail::Planner<Descriptor>::enqueue(state_->descriptor, state_->schedule, arguments,
                                         workspace.data, stream);
    return Status();
  });
}

}  // namespace kernels

/// For the operation's plan.cpp, in kernels.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define KERNELS_EXPORT_PLAN(Descriptor) \
  template class Plan<Descriptor>;      \
  template Result<Plan<Descriptor>> make_plan(const Descriptor&, const PlanOptions&)
// NOLINTEND(bugprone-macro-parentheses)
