# Step one of the best student: it learns from CoNLL-2003's labels, and from a teacher on other news and on Wikipedia.
encoder: {name: sentence-transformers/all-MiniLM-L6-v2, add_case: true, freeze_embeddings: true}
tagging: {context: 96}
teacher:
  ckpt: runs/conll2003-fast
  unlabelled: [conll04/conll04.json, redocred/dev_revised.json, redocred/test_revised.json, wikiann_en/train.tsv]
  temperature: 2
data: {train: conll2003}
train: {epochs: 2, batch_size: 16, lr: 3e-4}
