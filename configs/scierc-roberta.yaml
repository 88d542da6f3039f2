# SciERC with a base encoder. The span head finds its nested entities, and a window holds most abstracts whole.
task: relations
encoder: {name: FacebookAI/roberta-base, freeze_layers: 4}
data: {train: scierc}
tagging: {head: spans, context: 256}
relations: {symmetric: [COMPARE, CONJUNCTION]}
train: {epochs: 10, batch_size: 2, lr: 6e-5, head_lr: 1e-3, schedule: linear}
