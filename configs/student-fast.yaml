# The fastest student: convolutions over MiniLM's word embeddings learn from a teacher. See docs/teacher.md.
# Point teacher.ckpt and teacher.unlabelled at your own tagger and raw text.
encoder: {name: sentence-transformers/all-MiniLM-L6-v2, add_case: true, freeze_embeddings: true, convolutions: 5}
teacher:
  ckpt: runs/conll2003-fast
  unlabelled: [conll04/conll04.json, redocred/dev_revised.json, redocred/test_revised.json, wikiann_en/train.tsv]
  temperature: 2
data: {train: null}
train: {epochs: 4, batch_size: 64, lr: 2e-3}
