# Nested entities in LitBank's novels, with the span head on a base encoder. Freezing its lowest layers saves a quarter of the time.
encoder: {name: FacebookAI/roberta-base, freeze_layers: 4}
data: {train: litbank}
tagging: {head: spans}
train: {auto: false, epochs: 3, batch_size: 8, lr: 5e-5}
