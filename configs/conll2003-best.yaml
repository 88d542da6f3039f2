# The best recipe for CoNLL-2003 that one core trains in under two hours.
encoder: {name: FacebookAI/roberta-base, freeze_layers: 4}
tagging: {head: spans, context: 256}
data: {train: conll2003}
train: {auto: false, epochs: 3, batch_size: 2, lr: 5e-5, schedule: linear, eval_every: 2265}
