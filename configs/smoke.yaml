# paper.yaml's studies on tiny data and tiny networks: every table and figure from real training,
# in minutes. The numbers mean nothing. It downloads one 17 MB text model.
include: [paper.yaml]

recipes:
  tiny:
    network: {kind: mlp, hidden: [32], dropout: 0}
    epochs: 8
    batch_size: 16
    learning_rate: 0.02
    min_accuracy: 0
    shard_size: 16
  vgg16:
    extends: tiny
    network: {kind: cnn, channels: [8], hidden: 32}
    augmentation: {pad: 1, flip: false}
  resnet50: {extends: vgg16}
  mobilenet_v2: {extends: vgg16}
  densenet121: {extends: tiny, augmentation: {pad: 1, flip: false}}
  bert_base:
    network: {pretrained: google/bert_uncased_L-2_H-128_A-2}
    learning_rate: 1.0e-3
    epochs: 4
    min_accuracy: 0
    shard_size: 4
  bert_large: {extends: bert_base}
  lomime: {extends: tiny}

studies:
  printed:
    paper: false
    references: 2
    split: {size: 60}
    settings:
      lira_offline: &two {references: 2}
      lira_online: {references: 4}
      canary_offline: {references: 2, crafting: &few {queries: 2, steps: 2}}
      canary_online: {references: 4, crafting: *few}
      rotation_online: {references: 4}
      rapid_lira: {<<: *two, scorer: &brief {epochs: 20, learning_rate: 0.003}}
      rapid: {scorer: *brief}
      samia: {scorer: *brief}
      trajectory: {scorer: *brief}
  online: {settings: {rapid: {references: 4}}}
  location: {recipe: tiny}
  texas: {recipe: tiny}
  dp: {recipe: {min_accuracy: 0, shard_size: 16}, vary: {recipe.privacy.noise_multiplier: [0.1, 1.0]}}
  sampling: {vary: {references: [1, 2]}}
  references: {vary: {references: [1, 2]}}
  queries: {vary: {views: [1, 8]}}
  mismatch: {vary: {recipe: &networks [vgg16, densenet121], attacker_recipe: *networks}}
  shift: {vary: {attacker_dataset: [digits, mnist8]}}
  lomime_dp: {vary: {recipe.privacy.epsilon: [20]}}
  lomime_dropout: {vary: {recipe.network.dropout: [0.2]}}
  lomime_l2: {vary: {recipe.l2: [0.005]}}

overrides:
  - studies: ["*"]
    change: {dataset: digits, split: {duplicates: drop}}
  - studies: ["*_bert_*", text]
    change: {dataset: made_up_reviews}
  - studies: ["cifar100_*", "cinic10_*", signals, sampling, references, mismatch]
    change: {recipe: {epochs: 8}}
  - studies: [mismatch]
    change: {attacker_recipe: {epochs: 8}}
  - studies: ["lomime_*"]
    change:
      paper: false
      recipe: {batch_size: 16, min_accuracy: 0}
      split: {size: 60, attacker_size: 60}
      settings:
        boundary: {distance: {kind: hopskipjump, iterations: 2}, candidates: 30, random_inputs: 5}
        lomime_joint: &small
          budgets: [100, 200]
          extraction: {auxiliary: 50, perturbation: 0.3, training: {epochs: 3}}
        lomime: {<<: *small, candidates: 30}

figures:
  figure17: {studies: [dp]}
