# Entities and relations on CoNLL04, with bert-base-cased. $NER_DATA/conll04 holds conll04.json in SpERT's format.
task: relations
encoder: {name: google-bert/bert-base-cased}
data:
  train:
    - conll04/conll04.json
    # Every CoNLL04 sentence holds a relation. These show the model entities that merely stand together.
    - {path: sample-unrelated, rename: {PER: Peop, ORG: Org, LOC: Loc}}
train: {epochs: 20, batch_size: 8, lr: 5e-5, schedule: linear}
