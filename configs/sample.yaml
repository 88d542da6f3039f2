# The built-in sample, in about a minute. To train on your own files, copy this and change `data`:
#   data: {train: train.txt, dev: dev.txt, test: test.txt}
encoder: {name: sentence-transformers/all-MiniLM-L6-v2}
data: {train: sample}
train: {auto: false, epochs: 10, batch_size: 16, lr: 2e-4}
