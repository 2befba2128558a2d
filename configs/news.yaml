# The attacks on distilgpt2, fine-tuned on 1,000 items of AG News: all its weights, or LoRA.
# The items are downloaded to <data_dir>/ag_news/, unless they are there.
run: [news_full, news_lora]
seeds: [0]

recipes:
  distilgpt2_full:
    fine_tuning: &shared
      base: distilbert/distilgpt2
      epochs: 3
      batch_size: 16
      learning_rate: 1.0e-4
      start_token: true
      max_tokens: 49 # the start token and 48 others
    shard_size: 1
  distilgpt2_lora:
    fine_tuning:
      <<: *shared
      adapter: {r: 16, lora_alpha: 32, target_modules: all-linear}
      learning_rate: 2.0e-4
    shard_size: 1

studies:
  news_full:
    dataset: ag_news
    recipe: distilgpt2_full
    split: {size: 1000}
    attacks:
      [loss, zlib, min_k, min_k_pp, base_ratio, windows, error_zone, midpoint, rotation_online]
    online_references: 4
  news_lora: {extends: news_full, recipe: distilgpt2_lora}

tables:
  language_models:
    title: Attacks on a fine-tuned language model
    studies: [news_full, news_lora]
    metrics: [tpr_at_fpr_0.001, tpr_at_fpr_0.01, auc]
figures:
  language_models_roc:
    title: Attacks on a fine-tuned language model
    studies: [news_full, news_lora]
