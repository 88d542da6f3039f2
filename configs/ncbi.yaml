# Disease mentions in PubMed abstracts, with PubMedBERT. The warm-up is the first of the three epochs.
encoder: {name: microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext}
tagging: {subwords: first}
data: {train: ncbi_disease}
train: {auto: false, epochs: 3, batch_size: 8, lr: 5e-5, warmup: 0.3333, schedule: linear, weight_decay: 0.01}
