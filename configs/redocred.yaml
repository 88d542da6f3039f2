# Facts across the sentences of Wikipedia articles. It trains on Re-DocRED's dev file, with a tenth held out as dev.
task: relations
relations: {scope: document}
encoder: {name: sentence-transformers/all-MiniLM-L6-v2, add_case: true, freeze_embeddings: true}
data: {train: redocred/dev_revised.json, test: redocred/test_revised.json}
train: {epochs: 20, batch_size: 2, lr: 2e-4}
