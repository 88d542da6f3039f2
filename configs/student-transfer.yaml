# Spanish and Dutch with no labels in either: an English-trained teacher labels their training text. See docs/teacher.md.
encoder: {name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2, freeze_embeddings: true}
tagging: {subwords: all}
teacher:
  ckpt: runs/english
  unlabelled: [{path: conll2002, language: es}, {path: conll2002, language: nl}]
  confidence: 0.8
data:
  train: conll2003
  dev: conll2003
  test:
    - {name: spanish, path: conll2002, language: es}
    - {name: dutch, path: conll2002, language: nl}
train: {epochs: 1, batch_size: 16, lr: 1e-4}
