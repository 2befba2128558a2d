# Table 15's BERT-base columns: CommitmentBank is small enough to fine-tune on a CPU.
include: [paper.yaml]
run: [cb_bert_base]

studies:
  cb_bert_base: {attacks: [loss, watson, rapid]}

tables:
  table1: {studies: [cb_bert_base]}
  table2: {studies: [cb_bert_base]}
figures:
  figure4: {studies: [cb_bert_base]}
