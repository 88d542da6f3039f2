# Train multilingual BERT on English, and test zero-shot. Its lowest layers stay frozen, so that they keep the other languages.
encoder: {name: google-bert/bert-base-multilingual-cased, freeze_layers: 3}
tagging: {head: crf, context: 128}
data:
  train: conll2003
  dev: conll2003
  test:
    - {name: spanish, path: conll2002, language: es, join: 50}   # running text that marks no documents
    - {name: dutch, path: conll2002, language: nl}
    - {name: afrikaans, path: afrikaans, rename: {PERS: PER}}
train: {auto: false, epochs: 1, batch_size: 4, lr: 6e-5, schedule: linear}
