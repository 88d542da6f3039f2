# CoNLL-2003, one new type a stage. Each stage is a quarter of the training documents, labelled for its own type only.
continual:
  stages:
    - {name: LOC, path: conll2003, part: 1/4, types: [LOC]}
    - {name: MISC, path: conll2003, part: 2/4, types: [MISC]}
    - {name: ORG, path: conll2003, part: 3/4, types: [ORG]}
    - {name: PER, path: conll2003, part: 4/4, types: [PER]}
  replay: 100
train: {epochs: 1, batch_size: 16, lr: 2e-4}
