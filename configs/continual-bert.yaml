# The stages of continual.yaml with bert-base-cased, and no stored training text: distillation and EWC protect the old types.
encoder: {name: google-bert/bert-base-cased, freeze_layers: 4}
continual:
  stages:
    - {name: LOC, path: conll2003, part: 1/4, types: [LOC]}
    - {name: MISC, path: conll2003, part: 2/4, types: [MISC]}
    - {name: ORG, path: conll2003, part: 3/4, types: [ORG]}
    - {name: PER, path: conll2003, part: 4/4, types: [PER]}
  replay: 0
  distil: 1
  ewc: 100
train: {epochs: 1, batch_size: 16, lr: 8e-5, schedule: linear}
