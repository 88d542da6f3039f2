# Identifiers in Spanish case reports, for redaction. Half of a small multilingual encoder trains on one CPU core.
encoder:
  name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  layers: 6
  dropout: 0
  freeze_embeddings: true
tagging: {head: crf, context: 128}
augment: {mentions: 0.15}
data: {train: meddocan}
train:
  auto: false
  steps: 4000   # about four epochs
  eval_every: 4000
  batch_size: 4
  lr: 2e-4
  head_lr: 5e-3
  warmup: 0.05
  schedule: linear
