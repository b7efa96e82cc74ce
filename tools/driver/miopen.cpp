// MIOpenDriver's reduce and bnorm commands, with that program's flags and defaults.
#include "src/miopen/modes.hpp"
#include "src/reduce/modes.hpp"
#include "tools/driver/replay.hpp"
#include "tools/driver/spelling.hpp"

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <map>

namespace kernels::driver {
namespace {

using enum DataType;

struct Variant {
  bool is_reduction;
  DataType type;
  /// In the forward pass its parameters have x's type. In the backward pass dy and dx are f32.
  bool mixed = false;
};

const std::map<std::string, Variant>& variants() {
  static const std::map<std::string, Variant> by_word = {{"reduce", {true, f32}},
                                                         {"reducefp", {true, f32}},
                                                         {"reduceint", {true, i32}},
                                                         {"reducefp16", {true, f16}},
                                                         {"reducebfp16", {true, bf16}},
                                                         {"reducefp64", {true, f64}},
                                                         {"reduceint8", {true, i8}},
                                                         {"bnorm", {false, f32}},
                                                         {"bnormfp16", {false, f16}},
                                                         {"bnormbfp16", {false, bf16}},
                                                         {"bnormfp16fp32", {false, f16, true}},
                                                         {"bnormbfp16fp32", {false, bf16, true}}};
  return by_word;
}

/// `ignored` are the flags for how MIOpenDriver runs, rather than what.
void parse_flags(CLI::App& app, std::vector<std::string> flags, std::vector<std::string> ignored) {
  ignored.insert(ignored.end(), {"-i,--iter", "-V,--verify", "-t,--time", "-w,--wall"});
  for (const std::string& names : ignored) app.add_option(names);
  app.set_help_flag();
  try {
    std::ranges::reverse(flags);
    app.parse(flags);
  } catch (const CLI::ParseError& error) {
    throw BadInput(std::string("MIOpenDriver: ") + error.what());
  }
}

Operation reduction(const std::string& word, const std::vector<std::string>& flags, bool logged) {
  using miopen::modes;
  constexpr int miopen_double = 6;
  std::string dims = "100,60,16,240";
  std::string axes = "0,2";
  int operation = 0;
  int compute_type = 1;
  bool propagates = false;
  bool has_indices = false;
  Scalars scalars;

  CLI::App app;
  app.add_option("-D,--DimLengths", dims);
  // For equal shapes, MIOpen logs the flag alone.
  app.add_option("-R,--DimsToReduce", axes)->expected(0, 1);
  app.add_option("-O,--ReduceOp", operation)->check(CLI::Range(0, int{modes.size()} - 1));
  app.add_option("-C,--CompType", compute_type);
  app.add_option("-N,--NanPropagation", propagates);
  app.add_option("-I,--IndicesUsed", has_indices);
  app.add_option("-A,--alpha", scalars.alpha);
  app.add_option("-B,--beta", scalars.beta);
  parse_flags(app, flags, {"-F,--forw", "-o,--dump_output"});

  DataType type = variants().at(word).type;
  // Before ROCm 6.1, only the compute type tells doubles from floats.
  if (logged && word == "reduce" && compute_type == miopen_double) type = f64;
  // MIOpen logs half of each double's bytes as a float, so that an alpha of 1 reads as 0.
  if (logged && type == f64) scalars = {};

  ReductionDescriptor d{.mode = modes.at(operation),
                        .y = TensorDescriptor(type),
                        .nan = propagates ? NanPolicy::propagate : NanPolicy::ignore,
                        .compute_type = compute_type == miopen_double ? f64 : unset};
  d.x = {type, parse_list<std::int64_t>("-D", dims)};
  if (axes.empty()) d.x.set_dim({d.x.element_count(), 1});
  d.axes = parse_list<int>("-R", axes.empty() ? "-1" : axes);
  if (has_indices && detail::selects(d.mode)) d.indices = TensorDescriptor(i32);
  return {d, scalars};
}

/// By miopenActivationMode_t.
Activation activation_of(int mode, float alpha, float beta) {
  using enum ActivationMode;
  switch (mode) {
    case 0: return {};
    case 1: return {.mode = sigmoid};
    case 2:
      if (alpha != 1 || beta != 1) throw BadInput("-f 2 is supported with -x 1 -y 1 alone");
      return {.mode = tanh};
    case 3: return {.mode = relu};
    case 4: return {.mode = softplus};
    case 5: return {.mode = abs};
    case 7: return {.mode = relu, .upper = alpha};
    case 8: return {.mode = relu, .slope = alpha};
    case 9: return {.mode = elu, .alpha = alpha};
    case 10: return {.mode = relu, .lower = alpha, .upper = beta};
    default:
      throw BadInput(fmt::format("-f is {}, but must be from 0 to 10, and not 6 (POWER)", mode));
  }
}

struct BatchnormFlags {
  std::int64_t n = 32;
  std::int64_t c = 3;
  std::int64_t depth = 0;
  std::int64_t h = 32;
  std::int64_t w = 32;
  std::string layout = "NCHW";
  int forward = 0;
  bool backward = false;
  bool spatial = false;
  bool saves = false;
  bool runs = false;
  bool inverse = false;
  int activation = 0;
  float alpha = 1;
  float beta = 1;
};

BatchnormFlags parse_batchnorm(const std::vector<std::string>& flags) {
  BatchnormFlags f;
  CLI::App app;
  app.add_option("-n,--batchsize", f.n);
  app.add_option("-c,--in_channels", f.c);
  app.add_option("-D,--in_d", f.depth);
  app.add_option("-H,--in_h", f.h);
  app.add_option("-W,--in_w", f.w);
  app.add_option("-L,--layout", f.layout)->check(CLI::IsMember({"NCHW", "NHWC", "NCDHW", "NDHWC"}));
  app.add_option("-F,--forw", f.forward)->check(CLI::Range(0, 2));
  app.add_option("-b,--back", f.backward);
  // ROCm 6.0 to 6.2 log -M.
  app.add_option("-m,-M,--mode", f.spatial);
  app.add_option("-s,--save", f.saves);
  app.add_option("-r,--run", f.runs);
  app.add_option("-I,--inverse_variance", f.inverse);
  app.add_option("-f,--activ_mode", f.activation);
  app.add_option("-x,--activ_alpha", f.alpha);
  app.add_option("-y,--activ_beta", f.beta);
  // MIOpen's batchnorm takes only an alpha of 1 and a beta of 0, and gamma is POWER's.
  parse_flags(app, flags,
              {"-A,--alpha", "-B,--beta", "-z,--activ_gamma", "-P,--printconv",
               "-Q,--ping_pong_buffers", "--tuning_policy"});
  return f;
}

Operation batchnorm(const Variant& variant, const BatchnormFlags& f) {
  const auto layer = [&](auto d) -> Operation {
    const Dims dims = f.depth == 0 ? Dims{f.n, f.c, f.h, f.w} : Dims{f.n, f.c, f.depth, f.h, f.w};
    d.mode = f.spatial ? BatchnormMode::spatial : BatchnormMode::per_activation;
    d.x = {variant.type, dims, f.layout.ends_with('C') ? Layout::channels_last : Layout::packed};
    d.scale = d.bias = TensorDescriptor(variant.mixed ? variant.type : f32);
    d.activation = activation_of(f.activation, f.alpha, f.beta);
    if constexpr (requires { d.dy; })
      d.dy = d.dx = TensorDescriptor(d.x).set_data_type(variant.mixed ? f32 : variant.type);
    return d;
  };
  const TensorDescriptor statistic(f32);
  const auto if_on = [&](bool on) { return on ? OptionalTensor(statistic) : std::nullopt; };
  // Some MIOpens log -r for -s and the reverse, which matters where a phase has only one of them.
  const bool has_statistics = f.saves || f.runs || f.inverse;
  if (f.forward == 0 && f.backward) {
    return layer(BatchnormBackwardDescriptor{.saved_mean = if_on(has_statistics),
                                             .saved_inv_std = if_on(has_statistics),
                                             .dscale = statistic,
                                             .dbias = statistic});
  }
  if (f.forward == 2 && has_statistics) {
    return layer(BatchnormInferenceDescriptor{
        .mean = statistic, .variance = if_on(!f.inverse), .inv_std = if_on(f.inverse)});
  }
  // Given no statistics, MIOpen's inference takes the batch's.
  return layer(BatchnormTrainingDescriptor{.saved_mean = if_on(f.saves),
                                           .saved_inv_std = if_on(f.saves),
                                           .running_mean = if_on(f.runs),
                                           .running_variance = if_on(f.runs)});
}

}  // namespace

Operation miopen_operation(std::vector<std::string> words, bool logged) {
  const std::string word = words.empty() ? "" : words[0];
  if (!variants().contains(word)) {
    std::vector<std::string> known;
    for (const auto& [name, variant] : variants()) known.push_back(name);
    throw BadInput(
        fmt::format("MIOpenDriver '{}' is not replayed, only reduce and bnorm commands: {}", word,
                    fmt::join(known, ", ")));
  }
  const Variant& variant = variants().at(word);
  words.erase(words.begin());
  return variant.is_reduction ? reduction(word, words, logged)
                              : batchnorm(variant, parse_batchnorm(words));
}

}  // namespace kernels::driver
