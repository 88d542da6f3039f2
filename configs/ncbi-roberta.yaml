# Disease mentions with a general encoder. The files hold whole abstracts in order, but do not mark where each begins.
encoder: {name: FacebookAI/roberta-base, freeze_layers: 4}
tagging: {head: crf, context: 256}
data: {train: {path: ncbi_disease, join: 50}}
train: {auto: false, epochs: 2, batch_size: 2, lr: 8e-5, schedule: linear}
