# A quick tagger of diseases in raw abstracts, to which a linker can give ids. See docs/linking.md.
encoder: {add_case: true}
tagging: {head: crf, context: 256}
augment: {lone: 0.2, mentions: 0.1}
data:
  train: {path: ncbi_linking, rename: {SpecificDisease: Disease, DiseaseClass: Disease, Modifier: Disease, CompositeMention: Disease}}
train: {auto: false, epochs: 3, batch_size: 2, lr: 1.5e-4, schedule: linear}
