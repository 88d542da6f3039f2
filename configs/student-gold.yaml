# Step two of the best student: the run of student-wide.yaml goes on to learn CoNLL-2003's own labels.
encoder: {name: runs/student-wide, freeze_embeddings: true}
tagging: {head: crf}
augment: {mentions: 0.2}
data: {train: conll2003}
train: {auto: false, epochs: 3, batch_size: 16, lr: 1.5e-4, head_lr: 5e-3}
