// What the architectures of transformers and vLLM call their layers. Each list has words with
// spaces between them.
#pragma once

#include <array>
#include <string_view>

namespace kernels::driver::layer_names {

/// Linear layers that a serving stack fuses into one matrix, where they have one parent.
inline constexpr auto fused = std::to_array<std::string_view>({
    "q_proj k_proj v_proj",
    "query key value",
    "wq wk wv",
    "q k v",
    "q_lin k_lin v_lin",
    "q_a_proj kv_a_proj_with_mqa",
    "in_proj_qkv in_proj_z",
    "gate_proj up_proj",
    "w1 w3",
    "wi_0 wi_1",
    "c_fc_0 c_fc_1",
});

/// Linear layers that are fused with no other.
inline constexpr std::string_view single =
    "qkv_proj query_key_value wqkv Wqkv W_pack q_b_proj kv_b_proj in_proj_qkvz "
    "o_proj out_proj o wo Wo out_lin dense "
    "gate_up_proj down_proj w2 wi Wi fc1 fc2 fc_in fc_out lin1 lin2 dense_h_to_4h dense_4h_to_h";

/// GPT-2's names. They are of Conv1D layers, whose weights are transposed, but for these models.
inline constexpr std::string_view gpt2 = "c_attn c_proj c_fc";
inline constexpr std::string_view models_with_linear_gpt2_layers =
    "exaone gpt_bigcode gpt_neo starcoder2";

inline constexpr std::string_view routers = "gate router shared_expert_gate";

/// A head that shares the embedding's weight has no tensor of its own, so it is ignored by name.
inline constexpr std::string_view heads =
    "lm_head embed_out output_projection proj_out vocab_projector decoder";

/// Parts of the names of what is beside the language model: towers, projectors and draft heads.
inline constexpr std::string_view towers =
    "vision visual vit image audio speech projector connector merger resampler qformer mtp";

/// Models that transformers would load wrong, or not at all, with their layers quantized.
inline constexpr std::string_view refused_models = "llama4_text";

}  // namespace kernels::driver::layer_names
