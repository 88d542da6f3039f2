# Step two of the best student: the run of student-wide.yaml goes on to learn CoNLL-2003's own labels alone.
encoder: {name: runs/student-wide, freeze_embeddings: true}
tagging: {head: crf, context: 96}
augment: {mentions: 0.3, lone: 0.3}
data: {train: conll2003}
train: {auto: false, epochs: 4, batch_size: 6, lr: 2e-4, head_lr: 5e-3}
