# The papers' tables and figures. A config gives them their studies; "*" is every one that it runs.
tables:
  table1: {title: Train and test performance of the target models, layout: accuracy, studies: ["*"]}
  table2:
    title: Attack performance
    studies: ["*"]
    metrics: [tpr_at_fpr_0.001, tpr_at_fpr_0.01, auc, balanced_accuracy]
  table3:
    title: Time cost of each attack
    layout: time
    overlays: &cifar [configs/paper.yaml, configs/cifar10-cpu.yaml, configs/smoke.yaml]
  table4:
    title: RAPID against DP-SGD
    layout: studies
    attacks: [rapid]
    metrics: [noise_multiplier, epsilon, test_accuracy, balanced_accuracy, tpr_at_fpr_0.001, auc]
    overlays: &dp [configs/paper.yaml, configs/location-dp.yaml, configs/smoke.yaml]
  table5:
    title: Accuracy of the fine-tuned text models
    layout: accuracy
    attacks: [loss]
    overlays: &cb [configs/paper.yaml, configs/cb.yaml, configs/smoke.yaml]
  table6:
    title: Attacks on fine-tuned text models
    overlays: &paper [configs/paper.yaml, configs/smoke.yaml]
  table7:
    title: Calibration alone and RAPID, by signal and kind of reference
    layout: signals
    attacks: [watson, rapid]
    metrics: [balanced_accuracy, auc]
    overlays: *paper
  table8: {title: LiRA online and RAPID with references trained on the candidates, overlays: *paper}
  table9: {title: Data splits, layout: splits, attacks: [loss], overlays: *paper}
  table10: {title: Attack performance on another network, overlays: *paper}
  table11: {title: Attack performance on another network, overlays: *paper}
  table12: {title: Attack performance on another network, overlays: *paper}
  table13: {title: "Attack performance on further networks, with LiRA and Canary", overlays: *paper}
  table14:
    title: Attack performance on tables
    overlays: &location [configs/paper.yaml, configs/location-full.yaml, configs/smoke.yaml]
  table15: {title: Attacks on fine-tuned text models, overlays: *cb}
  table16: {title: Attacks on fine-tuned text models, overlays: *paper}
  section8:
    title: LiRA offline alone and with RAPID's scorer
    attacks: [lira_offline, rapid_lira]
    overlays: *cifar
  lomime_table1:
    title: Data sets and targets of the label-only attacks
    layout: datasets
    studies: ["*"]
    attacks: &labels [gap, boundary, lomime, lomime_joint]
    overlays: &lomime [configs/paper.yaml, configs/lomime.yaml, configs/smoke.yaml]
  lomime_table2:
    title: Surrogates and the target, by query budget
    layout: extraction
    studies: ["*"]
    attacks: *labels
    overlays: *lomime
  lomime_table3:
    title: Label-only attacks against defenses
    layout: defenses
    attacks: [boundary, lomime]
    overlays: [configs/paper.yaml, configs/lomime-defenses.yaml, configs/smoke.yaml]

figures:
  figure1:
    title: Raw and calibrated scores, by the record's loss
    layout: calibration
    attacks: [loss, watson]
    overlays: *cifar
  figure3:
    title: Calibrated scores and RAPID's
    layout: scores
    attacks: [watson, rapid]
    overlays: *cifar
  figure4: {title: ROC curves, studies: ["*"]}
  figure5: {title: ROC curves against DP-SGD with little noise, overlays: *dp}
  figure6:
    title: Calibration alone and RAPID, by signal and kind of reference
    x: reference_source
    overlays: *paper
  figure7:
    title: RAPID by the number of references and their sampling
    layout: lines
    x: references
    by: reference_sampling
    attacks: [rapid]
    metrics: [tpr_at_fpr_0.001]
    overlays: *paper
  figure8: {title: RAPID and LiRA by the number of references, layout: lines, x: references, overlays: *paper}
  figure9: {title: RAPID and LiRA by the number of queries, layout: lines, x: views, overlays: *paper}
  figure10:
    title: RAPID when the attacker's network is not the target's
    layout: matrix
    x: attacker_model
    by: model
    attacks: [rapid]
    overlays: *paper
  figure11:
    title: Attacks when the attacker's data has another distribution
    layout: bars
    x: attack
    by: attacker_dataset
    metrics: [balanced_accuracy, tpr_at_fpr_0.001]
    overlays: *paper
  figure12: {title: ROC curves on another network, overlays: *paper}
  figure13: {title: ROC curves on another network, overlays: *paper}
  figure14: {title: ROC curves on another network, overlays: *paper}
  figure15: {title: "ROC curves on further networks, with LiRA and Canary", overlays: *paper}
  figure16: {title: ROC curves on tables, overlays: *location}
  figure17: {title: ROC curves against DP-SGD, overlays: *dp}
  lomime_figure1:
    title: ROC curves of the label-only attacks
    studies: ["*"]
    attacks: *labels
    overlays: *lomime
  lomime_queries:
    title: Fidelity and AUC by the number of queries
    layout: lines
    x: query_budget
    metrics: [fidelity, auc]
    studies: ["*"]
    attacks: *labels
    overlays: *lomime
  cost:
    title: Leakage found, by the number of models trained
    layout: lines
    x: models_trained
    metrics: [tpr_at_fpr_0.01, tpr_at_fpr_0.001]
    overlays: [configs/location-cost.yaml]
