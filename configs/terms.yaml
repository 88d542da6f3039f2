# A tagger from a term list and raw text. Point teacher.terms and teacher.unlabelled at your files; see docs/few-labels.md.
encoder: {freeze_embeddings: true}
teacher: {terms: terms.csv, unlabelled: pool.txt, coverage: 0.6}
augment: {mentions: 0.6}
train: {epochs: 1, batch_size: 8, head_lr: 2e-3}
