# Train XLM-R on English, select on English dev, and test zero-shot on six other languages.
# To ask whether cutting the top layer helps: ner sweep --config configs/transfer.yaml --grid encoder.layers=12,11
encoder: {name: FacebookAI/xlm-roberta-base, layers: 12, freeze_embeddings: true}
tagging: {subwords: all}
data:
  train: conll2003
  dev: conll2003
  test:
    - {name: english, path: conll2003}
    - {name: afrikaans, path: afrikaans, rename: {PERS: PER}}
    - {name: spanish, path: conll2002, language: es}
    - {name: dutch, path: conll2002, language: nl}
    # MasakhaNER has DATE and no MISC, so only the shared types are scored.
    - {name: swahili, path: masakhaner, language: swa, types: [PER, LOC, ORG]}
    - {name: yoruba, path: masakhaner, language: yor, types: [PER, LOC, ORG]}
    - {name: amharic, path: masakhaner, language: amh, types: [PER, LOC, ORG]}
train: {auto: false, steps: 2500, batch_size: 16, lr: 2e-5, warmup: 0.1, schedule: cosine, lr_floor: 0.01, weight_decay: 0, clip: 1.0, eval_every: 200}
