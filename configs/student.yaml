# A small student of a base-size tagger, on the text of CoNLL-2003's training set without its labels.
encoder: {name: sentence-transformers/all-MiniLM-L6-v2, add_case: true, freeze_embeddings: true}
teacher: {ckpt: dslim/bert-base-NER, unlabelled: conll2003, temperature: 2}
data: {train: null, dev: conll2003, test: conll2003}
train: {epochs: 4, batch_size: 16, lr: 2e-4}
