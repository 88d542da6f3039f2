# One epoch of CoNLL-2003 on a small encoder: a few minutes on two cores.
encoder: {name: sentence-transformers/all-MiniLM-L6-v2}
data: {train: conll2003}
train: {auto: false, steps: 878, batch_size: 16, lr: 2e-4}
