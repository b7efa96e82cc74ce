// The arithmetic is in f64, and only the residual sum and the result are rounded.
#include "src/reference/producers.hpp"

#include "src/reference/loops.hpp"
#include "src/reference/values.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

namespace kernels::reference {
namespace {

using Row = std::vector<double>;

Row load_row(const TensorDescriptor& tensor, const void* data, int64_t offset) {
  Row row(tensor.dims().back());
  for (int64_t i = 0; i < std::ssize(row); ++i)
    row[i] = load(tensor.data_type(), data, offset + i * tensor.strides().back());
  return row;
}

void store_row(const TensorDescriptor& tensor, void* data, int64_t offset, const Row& row) {
  for (int64_t i = 0; i < std::ssize(row); ++i)
    store(tensor.data_type(), data, offset + i * tensor.strides().back(), row[i]);
}

Row silu_mul(const Row& x) {
  Row result(x.size() / 2);
  for (std::size_t i = 0; i < result.size(); ++i)
    result[i] = x[i] / (1 + std::exp(-x[i])) * x[result.size() + i];
  return result;
}

Row normalized(const QuantizeDescriptor& d, Row x, const Row& weight, const Row& bias) {
  const auto length = static_cast<double>(x.size());
  if (d.producer == Producer::layer_norm) {
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / length;
    for (double& value : x) value -= mean;
  }
  const double squares = std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
  const double deviation = squares <= std::numeric_limits<float>::max()
                               ? std::sqrt(squares / length + d.epsilon)
                               : std::numeric_limits<double>::quiet_NaN();
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] /= deviation;
    if (d.weight) x[i] *= d.zero_centered_weight ? weight[i] + 1 : weight[i];
    if (d.bias) x[i] += bias[i];
  }
  return x;
}

}  // namespace

void produce(const QuantizeDescriptor& d, const QuantizeArguments& arguments,
             const TensorDescriptor& result, void* data) {
  const QuantizeArguments& a = arguments;
  if (d.x.element_count() == 0) return;
  const TensorDescriptor& residual = d.residual ? *d.residual : d.x;
  const TensorDescriptor& sum = d.residual_sum ? *d.residual_sum : d.x;
  Space<4> rows;
  for (int dim = 0; dim + 1 < d.x.rank(); ++dim) {
    rows.add(d.x.dims()[dim], {d.x.strides()[dim], residual.strides()[dim], sum.strides()[dim],
                               result.strides()[dim]});
  }
  const Row weight = d.weight ? load_row(*d.weight, a.weight, 0) : Row();
  const Row bias = d.bias ? load_row(*d.bias, a.bias, 0) : Row();

  rows.for_all(
      [&](int64_t /*position*/, const auto& at) {
        Row x = load_row(d.x, a.x, at[0]);
        if (d.residual) {
          const Row added = load_row(residual, a.residual, at[1]);
          for (std::size_t i = 0; i < x.size(); ++i)
            x[i] = rounded_to(d.x.data_type(), x[i] + added[i]);
          store_row(sum, a.residual_sum, at[2], x);
        }
        store_row(result, data, at[3],
                  d.producer == Producer::silu_mul ? silu_mul(x) : normalized(d, x, weight, bias));
      },
      d.x.dims().back());
}

}  // namespace kernels::reference
