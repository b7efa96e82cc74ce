// Which of a model's layers are quantized. A checkpoint does not say what kind of layer a tensor
// belongs to, so this goes by names, and leaves alone whatever it does not know.
#pragma once

#include "tools/driver/folder/model_folder.hpp"
#include "tools/driver/folder/scheme.hpp"

#include <map>
#include <set>
#include <string>
#include <vector>

namespace kernels::driver {

struct LayerChoice {
  /// The names of the Linear layers to quantize. Serving stacks fuse each group into one matrix.
  std::vector<std::vector<std::string>> groups;
  /// Every other tensor, with the reason.
  std::map<std::string, std::string> copied;
};

/// `skipped` has the names of tensors or of modules. Throws BadInput where no choice would give a
/// quantized model that loads right.
LayerChoice choose_layers(const ModelFolder& model, const Scheme& scheme,
                          const std::set<std::string>& skipped);

/// The config's `ignore`: it matches each Linear layer that is not quantized, and no other.
std::vector<std::string> ignore_list(const ModelFolder& model, const LayerChoice& choice);

/// "mlp.up_proj" for "mlp.up_proj.weight". It is empty for a name without a dot.
std::string parent_of(const std::string& name);

}  // namespace kernels::driver
