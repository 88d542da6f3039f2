# CoNLL04 with roberta-base and the span head. Its sentences come without their documents, so there is no context.
task: relations
encoder: {name: FacebookAI/roberta-base, freeze_layers: 4}
data:
  train:
    - conll04/conll04.json
    # Every CoNLL04 sentence holds a relation. These show the model entities that merely stand together.
    - {path: sample-unrelated, rename: {PER: Peop, ORG: Org, LOC: Loc}}
tagging: {head: spans}
train: {epochs: 10, batch_size: 8, lr: 6e-5, head_lr: 1e-3, schedule: linear}
