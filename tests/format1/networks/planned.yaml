# Too large to train for a test. planned.txt lists the keys that release 0.2.0 gave these models.
run: [named, sentences, mlp, cnn, vision, text, own, "*_dp", other_data, control]
seeds: [0]
studies:
  named:
    recipe: {}
    attacks: [loss]
    vary:
      dataset: [digits, mnist5k, mnist8, location, purchase, texas, cifar10, cifar100, cinic10, cinic10_imagenet, svhn]
  sentences:
    recipe: {network: {kind: transformer, pretrained: some/bert}}
    attacks: [loss]
    vary: {dataset: [made_up_reviews, cola, mrpc, cb]}
  mlp:
    dataset: cifar10
    recipe: {network: {kind: mlp}}
    references: 1
    attacks: [attack_d, lomime]
    settings: {lomime: {budgets: [1000]}}
    vary: {recipe.keep: [last, best]}
  cnn: {extends: mlp, recipe: {network: {kind: cnn}}}
  vision: {extends: mlp, recipe: {network: {kind: vgg16}, augmentation: {}}}
  text: {extends: mlp, dataset: cola, recipe: {network: {kind: transformer, pretrained: some/bert}}, attacks: [attack_d]}
  own: {extends: mlp, recipe: {network: {kind: custom, factory: "own_network:build"}}}
  other_data: {dataset: cifar10, attacker_dataset: cinic10, recipe: {}, references: 1, reference_sampling: fixed, attacks: [watson]}
  control: {dataset: location, control: true, recipe: {}, references: 1, online_references: 4, attacks: [rotation_offline, rotation_online]}
  mlp_dp: {extends: mlp, recipe: {privacy: {epsilon: 8}}}
  cnn_dp: {extends: cnn, recipe: {privacy: {epsilon: 8}}}
  vision_dp: {extends: vision, recipe: {privacy: {epsilon: 8}}}
  text_dp: {extends: text, recipe: {privacy: {epsilon: 8}}}
  own_dp: {extends: own, recipe: {privacy: {epsilon: 8}}}
