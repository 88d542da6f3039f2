# Entities and relations in scientific abstracts. $NER_DATA/scierc holds train.json, dev.json and test.json.
task: relations
data: {train: scierc}
relations: {symmetric: [COMPARE, CONJUNCTION]}
train: {epochs: 10, batch_size: 16, schedule: linear}
