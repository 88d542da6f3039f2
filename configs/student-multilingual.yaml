# A student for Spanish and Dutch, which multilingual BERT and XLM-R teach together. docs/teacher.md trains those two first.
# Half of each language's text, and a little of the English gold, keep its training to under an hour on one core.
encoder: {name: runs/xlm-r, freeze_layers: 3, dropout: 0.15}
tagging: {context: 128}
teacher:
  ckpt: [runs/transfer-mbert, runs/xlm-r]
  unlabelled: [{path: conll2002, language: es, join: 50, part: 1/2}, {path: conll2002, language: nl, part: 1/2}]
  confidence: 0.8
data:
  train: {path: conll2003, part: 1/8}
  dev: conll2003
  test:
    - {name: spanish, path: conll2002, language: es, join: 50}
    - {name: dutch, path: conll2002, language: nl}
    - {name: afrikaans, path: afrikaans, rename: {PERS: PER}}
train: {epochs: 1, batch_size: 4, lr: 4e-5, schedule: linear}
