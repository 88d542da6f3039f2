# CoNLL-2003 in one epoch, with no backward pass through the lowest third of the encoder.
encoder: {name: FacebookAI/roberta-base, freeze_layers: 4}
tagging: {head: crf, context: 256}
augment: {lone: 0.5}
data: {train: conll2003}
train: {auto: false, epochs: 1, batch_size: 2, lr: 6e-5, schedule: linear}
