# Facts across the sentences of Wikipedia articles. It trains on Re-DocRED's dev file, with a tenth held out as dev.
task: relations
relations: {scope: document}
encoder: {name: FacebookAI/roberta-base, freeze_layers: 6}
tagging: {head: crf}
data: {train: redocred/dev_revised.json, test: redocred/test_revised.json}
train: {epochs: 10, batch_size: 2, lr: 1e-4, warmup: 0.05, schedule: linear, eval_every: 760}
