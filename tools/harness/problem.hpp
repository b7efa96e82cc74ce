// A planned operation of any kind, with its tensors known by their fields' names.
#pragma once

#include <kernels/kernels.hpp>

#include "tools/harness/tensor.hpp"

#include <any>
#include <cstddef>
#include <string>
#include <vector>

namespace kernels::tools {

template <class Descriptor>
struct Call {
  Plan<Descriptor> plan;
  /// Alpha, beta or momentum. The pointers are not used.
  typename Descriptor::Arguments scalars;

  const Descriptor& descriptor() const { return plan.descriptor(); }
};

struct Operand {
  std::string name;
  /// A sequence tensor is given as its flat memory.
  TensorDescriptor tensor;
  bool read = false;
  bool written = false;
};

class Problem {
 public:
  /// Throws Error when planning fails.
  template <class Descriptor, class Arguments = typename Descriptor::Arguments>
  Problem(const Descriptor& descriptor, const Arguments& scalars = {},
          const PlanOptions& options = {})
      : call_(Call<Descriptor>{make_plan(descriptor, options).value(), scalars}) {}

  static Problem of(const Operation& operation);
  Operation operation() const;
  /// The same problem, planned again.
  Problem replanned(const PlanOptions& options) const;

  /// Null for another kind of problem.
  template <class Descriptor>
  const Call<Descriptor>* as() const {
    return std::any_cast<Call<Descriptor>>(&call_);
  }

  std::vector<Operand> operands() const;
  /// Each input read once and each output written once.
  std::size_t least_bytes() const;
  std::size_t workspace_bytes() const;
  /// The descriptor, and the kernels chosen.
  std::string statement() const;
  std::string schedule() const;

  Status execute(const Pointers& pointers, Workspace workspace, Stream stream) const;

  /// The outputs of the CPU reference.
  Tensors reference(const Tensors& before) const;
  /// Likewise with every real output in a type wide enough to measure errors against.
  Tensors precise_reference(const Tensors& before) const;

 private:
  /// A Call. A variant would instantiate every kind in each file that copies a problem.
  std::any call_;
};

/// The dequantization that restores the x of a complete `d`, or its producer's result.
DequantizeDescriptor reverse_of(const QuantizeDescriptor& d);

/// The elements behind one of a reduction's outputs, which are counted in row-major order.
int64_t reduce_size_of(const ReductionDescriptor& d, int64_t output);
int64_t reduce_size_of(const SeqReductionDescriptor& d, int64_t output);

}  // namespace kernels::tools
