# CoNLL-2003 with document context. Each example then holds about five sentences, so the batch is small.
encoder: {name: google-bert/bert-base-cased}
tagging: {context: 128}
data: {train: conll2003}
train: {auto: false, epochs: 3, batch_size: 4, lr: 5e-5}
