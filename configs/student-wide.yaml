# Step one of the best student: it learns from the teacher on news and Wikipedia text that the teacher was not trained on.
encoder: {name: sentence-transformers/all-MiniLM-L6-v2, add_case: true, freeze_embeddings: true}
teacher:
  ckpt: dslim/bert-base-NER
  unlabelled: [conll04/conll04.json, redocred/dev_revised.json, wikiann_en/train.tsv]
  temperature: 2
data: {train: null, dev: conll2003}
train: {epochs: 2, batch_size: 32, lr: 3e-4}
