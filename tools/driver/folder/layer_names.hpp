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

/// These are ignored by name, as a head may have no tensor: it shares the embedding's, or is new.
inline constexpr std::string_view heads =
    "lm_head lm_head.out_proj generator_lm_head embed_out output_projection proj_out "
    "vocab_projector decoder pred_layer.proj unembedding_projection "
    "score classifier classifier.dense classifier.out_proj pre_classifier pooler.dense qa_outputs";

/// Parts of the names of what is beside the language model: towers, projectors, draft heads and
/// the indexers of sparse attention.
inline constexpr std::string_view towers =
    "vision visual vit image audio speech projector connector merger resampler qformer mtp "
    "indexer";

/// Models whose layers a loader renames, splits or replaces, in a way that scales do not follow.
inline constexpr std::string_view restructured_models =
    "axk2 bailing_hybrid cohere_asr_v2 cosmos3_edge cosmos3_omni ctrl deepseek_ocr2 deepseek_v4 "
    "diffusion_gemma dory ergo ernie4_5_vl_moe glm5_next gte hrm_text hy_v4 hy_v4_vl ibert "
    "inkling_mm_model jina_embeddings_v3 kimi_linear lara_mini lfm3 lfm3_vl llama4_text "
    "minimax_m3_vl mistral_large4 nemo_speechlm nomic_bert olmo_hybrid ovis2_5 param2moe "
    "qianfan_ocr qwen sarvam_moe step3p7 unlimited_ocr zamba";

/// Models with layers that a loader renames, so that `ignore` would not keep them unquantized.
inline constexpr std::string_view renamed_models =
    "exaone hy_v3 laguna minicpm5_moe vision-encoder-decoder";

/// Models that read a layer's `weight` as transformers loads them. FP4 layers have none.
inline constexpr std::string_view models_that_need_weight =
    "falcon falcon_mamba gpt_bigcode kosmos-2 longt5 mamba mamba2 modernbert modernbert-decoder "
    "mt5 nanochat neomme pi05 pix2struct pop2piano recurrent_gemma rwkv switch_transformers t5 "
    "udop umt5 xlstm";

}  // namespace kernels::driver::layer_names
